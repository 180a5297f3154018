"""Installs outside the checkout, from wheels and from a git URL. Each then runs its main job."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.install

FOLDERS = {
    "fact_eval": "packages/fact-eval",
    "factbank_db": "packages/factbank-db",
    "fact_train": "packages/fact-train",
    "fact_baselines": "packages/fact-baselines",
    "fact_cli": ".",
}


@pytest.fixture(scope="module", params=["wheels", "git"])
def requirements(request, tmp_path_factory):
    """What to give pip for each package. The git URL serves the last commit."""
    if request.param == "git":
        return {name: f"git+{ROOT.as_uri()}#subdirectory={path}" for name, path in FOLDERS.items()}
    wheels = tmp_path_factory.mktemp("wheels")
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", wheels]
    subprocess.check_call([*build, *(ROOT / path for path in FOLDERS.values())])
    return {name: next(wheels.glob(f"{name}-*.whl")) for name in FOLDERS}


@pytest.fixture
def run(tmp_path):
    """Runs a program of a new, empty environment."""
    venv.create(tmp_path / "env", with_pip=True)

    def run(program, *arguments, status=0, **variables):
        command = [tmp_path / "env" / "bin" / program, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    yield run
    shutil.rmtree(tmp_path / "env")


def test_the_evaluator_alone_scores_and_brings_nothing_heavy(requirements, run, toy_corpus):
    run("pip", "install", requirements["fact_eval"])
    installed = {package["name"] for package in json.loads(run("pip", "list", "--format=json"))}
    assert installed.isdisjoint({"torch", "transformers", "spacy"})
    gold = toy_corpus / "test.jsonl"
    assert json.loads(run("fact-eval", "score", gold, gold, "--json"))["full"]["f1"] == 1
    assert "<html" in run("fact-eval", "view", gold, "--html", "-")
    run("pip", "install", requirements["fact_cli"])
    needed = "pip install ./packages/fact-eval ./packages/factbank-db ./packages/fact-train"
    assert needed in run("fact", "train", "fit", status=1)
    assert needed in run("fact", "demo", status=1)


def test_everything_trains_predicts_and_scores(
    requirements, run, tiny_t5_model, tiny_encoder, toy_corpus, tmp_path
):
    run("pip", "install", "--constraint", ROOT / "constraints.txt", *requirements.values())
    assert json.loads(run("fact", "db", "stats", "sample", "--json"))
    assert "2023-table-4" in run("fact", "experiment")
    gold = toy_corpus / "test.jsonl"
    for group, model in (("train", tiny_t5_model), ("baselines", tiny_encoder)):
        settings = "--data", toy_corpus, "--model", model, "--epochs", 1, "--out", group
        settings += ("--keep-overlap",)
        trained = json.loads(run("fact", group, "fit", *settings, "--json"))
        run("fact", group, "predict", group, gold, "--out", f"{group}.jsonl")
        scored = json.loads(run("fact", "eval", "score", gold, f"{group}.jsonl", "--json"))
        assert scored["full"] == trained["test"]["full"]

    # The bundled model needs no download. The home folder, where caches lie, is new and empty.
    (tmp_path / "home").mkdir()
    caches = dict.fromkeys(
        ("HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"), f"{tmp_path}/home"
    )
    (tmp_path / "article.txt").write_text("Wu said that prices fell. The mill may shut.\n")
    shown = run("fact", "annotate", "article.txt", HF_HUB_OFFLINE="1", **caches)
    assert "Wu said that prices fell." in shown
    assert "CT+" in shown

    run("pip", "uninstall", "--yes", "fact-baselines")
    assert "comes with fact-baselines" in run("fact", "annotate", "article.txt", status=1)
