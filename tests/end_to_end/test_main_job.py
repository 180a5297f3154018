"""The main job through the `fact` command: corpus, store, model, predictions, scores."""

import json
import subprocess
import sys

from click.testing import CliRunner

from fact_cli.cli import cli
from fact_cli.demo import SENTENCES
from tests.support import INVENTED_FACTBANK


def fact(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def test_factbank_goes_from_its_release_to_scores(tiny_t5_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fact("db", "import", "factbank", INVENTED_FACTBANK, "--name", "factbank")
    fact("db", "export", "factbank", "--projection", "chains", "--split", "test", "--out", "gold")
    data = "--data", "factbank:chains", "--data", "factbank:author-triplets"
    settings = "--model", tiny_t5_model, "--epochs", 1, "--out", "run"
    trained = json.loads(fact("train", "fit", *data, *settings, "--json").stdout)
    (tmp_path / "facts.db").unlink()
    (tmp_path / "predicted").write_text(fact("train", "predict", "run", "gold").stdout)
    assert (
        json.loads(fact("eval", "score", "gold", "predicted", "--json").stdout) == trained["test"]
    )


def test_the_demo_trains_once_and_then_reuses_its_run(memorized_run, tmp_path):
    model = memorized_run / "model"  # unlike random weights, it ends its outputs
    arguments = "demo", "--model", model, "--max-train", 16, "--out", tmp_path / "demo"
    first, second = fact(*arguments), fact(*arguments)
    assert "minutes" in first.stderr and "epoch 1" in first.stderr
    assert "Reusing" in second.stderr and "epoch" not in second.stderr
    assert first.stdout == second.stdout
    assert all(text in first.stdout for text in ("full_f1", *SENTENCES))
    assert first.stdout.index("`en`") < first.stdout.index("full_f1")

    manifest = json.loads((tmp_path / "demo" / "run.json").read_text())
    manifest["data_hashes"]["demo:chains"]["test"] = "that of an earlier bundled corpus"
    (tmp_path / "demo" / "run.json").write_text(json.dumps(manifest))
    stale = CliRunner().invoke(cli, list(map(str, arguments)))
    assert (stale.exit_code, stale.stdout) == (1, "")
    assert "data has changed" in stale.stderr and "--overwrite" in stale.stderr


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from fact_cli.cli import cli; cli(['--help'], standalone_mode=False);"
        "print({'torch', 'transformers', 'spacy', 'sklearn'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.endswith("set()\n")
    assert all(f"  {name} " in printed for name in ("db", "eval", "train", "baselines", "demo"))


def test_training_and_prediction_need_no_spacy(tiny_t5_model, toy_corpus, tmp_path):
    code = (
        "import sys; sys.modules['spacy'] = None\n"
        "from fact_cli.cli import cli\n"
        "model, data = sys.argv[1:]\n"
        "fit = f'train fit --model {model} --data {data} --epochs 1 --max-tokens 48 --out run'\n"
        "fit += ' --keep-overlap'\n"
        "cli(fit.split(), standalone_mode=False)\n"
        "cli('train predict run -'.split())"
    )
    command = [sys.executable, "-c", code, tiny_t5_model, toy_corpus]
    printed = subprocess.check_output(command, input="Rain fell.\n", text=True, cwd=tmp_path)
    assert json.loads(printed.splitlines()[-1])["text"] == "Rain fell."
