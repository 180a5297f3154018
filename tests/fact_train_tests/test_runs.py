"""A run says truly what it learnt from, and the runs of earlier versions still work."""

import json
import os
import shutil
import stat
from contextlib import suppress
from dataclasses import replace

import pytest
from msgspec.structs import replace as with_fields

from fact_baselines import SpanConfig
from fact_eval import FactError, bare_mention, notes_of, read_records, score
from fact_train import GenerativeConfig, Predictor, Run, fit, summary_table
from fact_train.harness.config import significant_settings
from fact_train.harness.data import load_data
from fact_train.harness.run import fingerprint
from tests.support import ROOT
from tests.toy import TOY, interrupt_in_epoch, labelled, write_corpus

DATA = ROOT / "tests" / "data"
QUICK = {"epochs": 1, "max_tokens": 32, "device": "cpu", "precision": "fp32"}


def sales(name, count):
    return [labelled(f"{name}{n}", f"{name} sold yard {n}.", "sold CT+") for n in range(count)]


def retyped(records):
    """Return the same sentences with other ids, case and spacing."""
    return [
        labelled(f"again-{record.id}", record.text.lower().replace(".", " ."), "sold CT+")
        for record in records
    ]


@pytest.fixture
def config_for(tiny_t5_model, tmp_path):
    """Write a corpus whose splits share no sentence unless given, and return a config for it."""

    def config_for(name="news", train=None, dev=None, test=None, **settings):
        splits = train or sales("Okafor", 5), dev or sales("Wu", 2), test or sales("Ana", 3)
        data = (str(write_corpus(tmp_path / name, *splits)),)
        return GenerativeConfig(data=data, **({"model": str(tiny_t5_model)} | QUICK | settings))

    return config_for


OVERLAPPING = sales("Okafor", 5) + retyped(sales("Wu", 1) + sales("Ana", 2))


def test_a_corpus_that_repeats_its_held_out_sentences_trains_without_them(config_for, tmp_path):
    run = fit(config_for(train=OVERLAPPING), tmp_path / "run")
    counts = {"train": 5, "dev": 2, "test": 3, "overlap_left_out": 3, "overlap_kept": 0}
    assert run.manifest["sentences"] == {"news:chains": counts}
    assert run.manifest["trained_on"] == {"sentences": 5, "dev": 0, "test": 0, "complete": True}
    assert run.trained_on("OKAFOR sold yard 0 .") and not run.trained_on("Ana sold yard 0.")
    assert "trained on" not in summary_table([run])


def test_kept_overlap_is_counted_in_the_run_and_in_every_score(config_for, tmp_path):
    run = fit(config_for(train=OVERLAPPING, keep_overlap=True), tmp_path / "run")
    assert run.manifest["sentences"]["news:chains"]["overlap_kept"] == 3
    assert [run.scores[split]["counts"]["trained_on"] for split in ("dev", "test")] == [1, 2]
    assert "trained on 2 of the test sentences" in summary_table([run])
    gold = read_records(tmp_path / "news" / "test.jsonl")
    predicted = Predictor.load(run.path).predict(gold)
    assert [notes_of(record).trained_on for record in predicted] == [True, True, False]
    assert score(gold, predicted)["counts"]["trained_on"] == 2


def test_the_papers_protocol_keeps_overlap_and_counts_it(config_for):
    [data] = load_data(config_for(train=OVERLAPPING, protocol="paper"))
    assert (len(data.train), data.overlap_kept, data.overlap_left_out) == (8, 3, 0)


def test_a_corpus_that_is_all_overlap_is_refused_with_the_option_that_allows_it(config_for):
    with pytest.raises(FactError, match="--keep-overlap"):
        load_data(config_for(train=retyped(sales("Ana", 3))))


def test_a_run_remembers_its_grandparents_sentences_and_model(config_for, tmp_path, caplog):
    first = fit(config_for("a", train=sales("Kollo", 4)), tmp_path / "first")
    second = fit(config_for("b", init=str(first.path), model="unused"), tmp_path / "second")
    shutil.rmtree(first.path)
    config = config_for("c", test=sales("Kollo", 6), init=str(second.path), model="unused")
    third = fit(config, tmp_path / "third")
    assert third.manifest["trained_on"] == {"sentences": 9, "dev": 0, "test": 4, "complete": True}
    assert third.scores["test"]["counts"]["trained_on"] == 4
    assert "trained on 4 of the 6 test sentences" in caplog.text
    assert third.config.model == first.config.model
    assert fit(config, third.path, resume=True).manifest == third.manifest
    remembered = (third.path / "trained-on.json").read_text()
    assert "kollo" not in remembered.lower() and len(remembered) < 25 + 11 * 9


def test_a_run_given_as_the_model_is_a_parent_and_may_not_change(config_for, tmp_path):
    first = fit(config_for("a", train=sales("Kollo", 4)), tmp_path / "first")
    config = config_for("b", test=sales("Kollo", 6), model=str(first.model))
    assert fit(config, tmp_path / "second").scores["test"]["counts"]["trained_on"] == 4
    fit(config_for("a", train=sales("Dray", 4)), first.path, overwrite=True)
    with pytest.raises(FactError, match="first, which has changed"):
        fit(config, tmp_path / "second", resume=True)


def test_a_parent_that_remembers_nothing_is_reported(config_for, tmp_path, caplog):
    run = fit(config_for(init=str(DATA / "run-format-1")), tmp_path / "run")
    assert "does not record all the sentences" in caplog.text
    assert not run.remembers_training and run.trained_on("Okafor sold yard 1.")


def test_the_fingerprint_of_a_sentence_is_the_one_that_saved_runs_hold():
    assert fingerprint("Wu (the clerk) left.").hex() == "edf45964b4ec4570"


def test_resume_refuses_changed_data_before_and_after_the_run_has_finished(config_for, tmp_path):
    out = tmp_path / "run"
    with interrupt_in_epoch(2):
        fit(config_for(epochs=2), out)
    with pytest.raises(FactError, match="in the train split of news:chains"):
        fit(config_for(epochs=2, train=sales("Dray", 5)), out, resume=True)
    finished = fit(config_for(epochs=2), out, resume=True)
    with pytest.raises(FactError, match="in the test split of news:chains"):
        fit(config_for(epochs=2, test=sales("Dray", 5)), out, resume=True)
    with pytest.raises(FactError, match="family was generative and is now span"):
        fit(SpanConfig(data=finished.config.data), out, resume=True)
    assert fit(config_for(epochs=2), out, resume=True).manifest == finished.manifest


@pytest.mark.parametrize("family", ["generative", "span"])
def test_a_partly_labelled_sentence_leaves_a_readable_run_that_takes_plain_text(
    config_for, tiny_encoder, tmp_path, family
):
    partial = [with_fields(record, exhaustive=False) for record in sales("Dray", 2)]
    config = config_for(train=sales("Okafor", 5) + partial[:1], dev=sales("Wu", 2) + partial[1:])
    if family == "span":
        config = SpanConfig(data=config.data, model=str(tiny_encoder), **QUICK)
    umask = os.umask(0o027)
    try:
        run = fit(config, tmp_path / "run")
    finally:
        os.umask(umask)
    assert not run.scores["test"]["gold_heads"]
    assert len(Predictor.load(run.path).predict("The yard shut.")) == 1
    modes = {stat.S_IMODE(path.stat().st_mode) for path in run.path.rglob("*") if path.is_file()}
    assert modes == {0o640}


def test_a_split_with_only_partly_labelled_sentences_is_scored_on_its_targets(config_for, tmp_path):
    partial = [with_fields(record, exhaustive=False) for record in sales("Dray", 2)]
    run = fit(config_for(dev=partial), tmp_path / "run")
    assert [run.scores[split]["gold_heads"] for split in ("dev", "test")] == [True, False]


def test_a_cuda_graph_that_cannot_be_used_is_reported(config_for, tmp_path, caplog):
    fit(config_for(cuda_graph=True, checkpointing=True), tmp_path / "run")
    assert "--cuda-graph cannot be used with --checkpointing" in caplog.text


def test_a_run_is_published_where_open_files_cannot_be_moved(config_for, tmp_path, monkeypatch):
    """Windows refuses to rename or delete an open file, or to rename a folder that holds one."""

    def refusing_open_files(operation):
        def refusing(path, *arguments, **options):
            for descriptor in os.listdir("/dev/fd"):
                with suppress(OSError):
                    opened = os.readlink(f"/dev/fd/{descriptor}")
                    if os.path.isfile(opened) and f"{opened}/".startswith(f"{path}/"):
                        raise PermissionError(13, "The file is in use", str(path))
            return operation(path, *arguments, **options)

        return refusing

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, refusing_open_files(getattr(os, name)))
    run = fit(config_for(), tmp_path / "run")
    assert (run.path / "train.log").is_file() and not (run.path / "unfinished").exists()


def test_a_span_run_of_format_one_opens_and_predicts_as_it_did():
    predictor = Predictor.load(DATA / "run-format-1-span", device="cpu", precision="fp32")
    saved = read_records(predictor.run.predictions("test"))
    predicted = predictor.predict([record.text for record in TOY])
    assert sum(len(record.attitudes) for record in saved) == 16
    for now, then in zip(predicted, saved, strict=True):
        for new, old in zip(now.attitudes, then.attitudes, strict=True):
            heads = tuple(map(bare_mention, new.source)), bare_mention(new.target)
            assert (*heads, new.label) == (old.source, old.target, old.label)
            assert (new.confidence, new.score) == pytest.approx((old.confidence, old.score), 1e-3)


def test_an_unfinished_run_of_format_one_goes_on_as_it_began(tmp_path, monkeypatch):
    """It trained on a sentence that is also in dev, and on one that is only partly labelled."""
    monkeypatch.chdir(shutil.copytree(DATA / "unfinished-format-1", tmp_path / "copy"))
    settings = QUICK | {"epochs": 2, "max_tokens": 48}
    config = GenerativeConfig(data=("toy",), model="tiny-t5", **settings)
    run = fit(config, "run", resume=True)
    losses = [epoch["loss"] for epoch in run.manifest["training"]["history"]]
    assert losses == pytest.approx([5.108186, 5.091477], abs=1e-4)  # as in an unbroken 0.2 run
    assert run.scores["dev"]["counts"]["trained_on"] == 1
    assert fit(config, "run", resume=True).manifest == run.manifest


def test_a_run_that_has_lost_its_fingerprints_says_so(memorized_run, tmp_path):
    run = Run.open(shutil.copytree(memorized_run, tmp_path / "run"))
    (run.path / "trained-on.json").write_text(json.dumps({}))
    with pytest.raises(FactError, match="missing or damaged"):
        run.trained_on(TOY[0].text)


def test_keeping_overlap_gives_an_experiments_run_another_folder():
    config = GenerativeConfig()
    assert significant_settings(config) != significant_settings(replace(config, keep_overlap=True))
