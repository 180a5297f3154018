"""A training saves its state by time and for a signal, and goes on exactly. It feeds loggers."""

import csv
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from statistics import fmean
from types import SimpleNamespace

import pytest
from pytorch_lightning.loggers import CSVLogger

from fact_eval import FactError
from fact_train import fit
from fact_train.harness import loop, training
from fact_train.harness.launch import StopSignals
from fact_train.harness.workspace import Workspace
from tests.tiny import tiny_t5
from tests.toy import by_heart, heeding, interrupt_in_epoch


@pytest.fixture(scope="module")
def config(toy_corpus, tmp_path_factory):
    """Two epochs of 14 updates, with dropout."""
    model = tiny_t5(tmp_path_factory.mktemp("t5"), dropout_rate=0.1)
    return by_heart(model, toy_corpus, weight=(2.0,), batch_size=1, epochs=2, max_tokens=48)


@pytest.fixture(scope="module")
def unbroken(config, tmp_path_factory):
    return fit(config, tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def saves(monkeypatch):
    """The progress in each state that is saved."""
    saved, save_state = [], Workspace.save_state

    def noting(workspace, state):
        saved.append(state["progress"])
        save_state(workspace, state)

    monkeypatch.setattr(Workspace, "save_state", noting)
    return saved


def result(run):
    return run.manifest["training"]["history"], (run.model / "model.safetensors").read_bytes()


def logged(run, name):
    """Return a figure by step, from the CSV files of all the sittings of a run."""
    paths = sorted(run.path.glob("logs/csv/*/metrics.csv"))
    rows = [row for path in paths for row in csv.DictReader(path.read_text().splitlines())]
    return [(int(row["step"]), float(row[name])) for row in rows if row.get(name)]


def test_a_run_that_each_signal_stops_inside_an_epoch_ends_as_an_unbroken_one(
    config, unbroken, tmp_path, saves
):
    with interrupt_in_epoch(1, signal.SIGTERM, after_updates=3) as stop:
        fit(config, tmp_path)
    assert stop.value.code == 143
    with interrupt_in_epoch(1, signal.SIGHUP, after_updates=13):
        fit(config, tmp_path, resume=True)
    with interrupt_in_epoch(2, signal.SIGINT, after_updates=5):
        fit(config, tmp_path, resume=True)
    resumed = fit(config, tmp_path, resume=True)
    assert [progress["updates_in_epoch"] for progress in saves] == [3, 13, 5]
    assert result(resumed) == result(unbroken)
    assert logged(resumed, "step_loss") == logged(unbroken, "step_loss")


@pytest.mark.parametrize(("seconds_to_save", "saved_after"), [(1, [10, 20]), (18, [10, 25])])
def test_the_state_is_saved_every_five_minutes_or_less_often_on_a_slow_disk(
    config, unbroken, tmp_path, saves, monkeypatch, seconds_to_save, saved_after
):
    updates, learning_rate = [], loop.learning_rate

    def counting(*arguments):
        updates.append(arguments)
        return learning_rate(*arguments)

    clock = SimpleNamespace(monotonic=lambda: 30 * len(updates) + seconds_to_save * len(saves))
    monkeypatch.setattr(loop, "learning_rate", counting)
    monkeypatch.setattr(loop, "time", clock)
    assert result(fit(config, tmp_path)) == result(unbroken)
    assert [each["earlier_updates"] + each["updates_in_epoch"] for each in saves] == saved_after


@pytest.mark.parametrize("step", ["scoring", "publishing"])
def test_a_stop_after_the_last_epoch_repeats_no_epoch(config, unbroken, tmp_path, step):
    def refuse(*arguments):
        raise PermissionError

    with heeding(signal.SIGTERM), pytest.MonkeyPatch.context() as patch:
        if step == "scoring":
            patch.setattr(training, "_calibrate", lambda _: signal.raise_signal(signal.SIGTERM))
        else:
            patch.setattr(Workspace, "publish", refuse)
        with pytest.raises(SystemExit if step == "scoring" else PermissionError):
            fit(config, tmp_path)
    resumed = fit(config, tmp_path, resume=True)
    assert result(resumed) == result(unbroken)
    assert (resumed.path / "train.log").read_text().count("epoch 2:") == 1


def test_only_a_second_ctrl_c_does_not_wait():
    signals, reached = StopSignals(), []
    with (
        heeding(signal.SIGINT),
        pytest.raises(KeyboardInterrupt),
        signals.caught(),
        signals.deferred(),
    ):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGTERM, signal.SIGINT):
            signal.raise_signal(number)
            reached.append(number)
    assert len(reached) == 3


def test_a_signal_that_nohup_turned_off_stays_off():
    handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with StopSignals().caught():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGHUP, handler)


def test_a_run_can_train_on_another_thread(config, unbroken, tmp_path):
    with ThreadPoolExecutor() as thread:
        assert result(thread.submit(fit, config, tmp_path).result()) == result(unbroken)


def test_the_csv_log_has_the_loss_of_each_step_and_the_figures_of_each_epoch(unbroken):
    history = unbroken.manifest["training"]["history"]
    steps, losses = zip(*logged(unbroken, "step_loss"), strict=True)
    assert steps == tuple(range(1, 29))
    assert fmean(losses[14:]) == pytest.approx(history[1]["loss"])
    assert logged(unbroken, "epoch") == [(14, 1), (28, 2)]
    assert [figure for _, figure in logged(unbroken, "dev_full")] == [
        epoch["dev_full"] for epoch in history
    ]


def test_mlflow_gets_the_settings_and_the_figures(config, unbroken, tmp_path, monkeypatch):
    address = (tmp_path / "mlruns").as_uri()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    client = pytest.importorskip("mlflow").MlflowClient(address)
    fit(replace(config, logger=("mlflow",)), tmp_path / "run")
    [tracked] = client.search_runs([client.get_experiment_by_name("fact-train").experiment_id])
    assert (tracked.info.status, tracked.data.params["epochs"]) == ("FINISHED", "2")
    for name in ("step_loss", "dev_full"):
        points = client.get_metric_history(tracked.info.run_id, name)
        assert [(point.step, point.value) for point in points] == logged(unbroken, name)


@pytest.mark.skipif(find_spec("comet_ml") is not None, reason="it would contact Comet")
def test_a_logger_without_its_library_is_refused_before_the_training(config, tmp_path):
    with pytest.raises(FactError, match=r"comet logger cannot start.*comet-ml"):
        fit(replace(config, logger=("comet",)), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_logger_that_hangs_and_fails_does_not_hold_up_the_training(
    config, unbroken, tmp_path, monkeypatch, caplog
):
    def hang_until_the_last_epoch_is_over(*arguments):
        for _ in range(1200):
            if "epoch 2:" in caplog.text:
                raise ConnectionError("the epochs went on")
            time.sleep(0.1)
        raise TimeoutError

    monkeypatch.setattr(CSVLogger, "log_metrics", hang_until_the_last_epoch_is_over)
    assert result(fit(config, tmp_path)) == result(unbroken)
    assert caplog.text.count("The csv logger failed (the epochs went on)") == 1
