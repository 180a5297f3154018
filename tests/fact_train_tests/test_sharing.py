"""`share`, and runs that are named by `hf://`, with a small hub on this machine."""

import hashlib
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner
from huggingface_hub import ModelCard, constants

from fact_baselines import SpanConfig, combine
from fact_baselines.cli import cli as baselines_cli
from fact_eval import FactError
from fact_train import Predictor, Run, fit, share_run
from fact_train.cli import cli
from tests.support import ROOT
from tests.toy import TOY, by_heart

TEXTS = [record.text for record in TOY]
COMMITS = {"main": "a" * 40, "v1": "b" * 40}


@pytest.fixture(scope="module")
def span_run(tmp_path_factory, tiny_encoder, toy_corpus):
    """A span run that started from another, with a path in every setting that takes one."""
    folder = tmp_path_factory.mktemp("private")
    config = SpanConfig(
        data=(str(toy_corpus),), model=str(tiny_encoder), epochs=1, keep_overlap=True
    )
    parent = fit(config, folder / "first-try")
    config = replace(config, init=str(parent.path), db="licensed.db", threshold=0.01)
    return fit(config, folder / "run").path


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.parametrize(("name", "group"), [("memorized_run", cli), ("span_run", baselines_cli)])
def test_a_shared_run_predicts_the_same_and_holds_no_text_or_path(name, group, request, tmp_path):
    run = shutil.copytree(request.getfixturevalue(name), tmp_path / "run")
    (run / "mistakes.txt").write_text(TEXTS[0])
    config = json.loads((run / "model" / "config.json").read_text())
    (run / "model" / "config.json").write_text(json.dumps(config | {"_name_or_path": str(run)}))
    (tmp_path / "notes.md").write_text("It reads *news*.\n\nAnd blogs.\n")
    out = tmp_path / "public"
    options = "--notes", tmp_path / "notes.md", "--license", "mit"
    result = CliRunner().invoke(group, list(map(str, ["share", run, out, *options])))
    assert result.exit_code == 0, result.output

    private = [*TEXTS, str(tmp_path.parent), "licensed.db", "facts.db", "first-try"]
    for file, content in files_of(out).items():
        assert [text for text in private if text.encode() in content] == [], file
    assert Predictor.load(out).predict(TEXTS) == Predictor.load(run).predict(TEXTS)
    card = ModelCard.load(out / "README.md")
    assert (card.data.license, card.data.base_model) == ("mit", None)
    figure = Run.open(run).scores["test"]["full"]["f1"]
    for part in ("It reads *news*.\n\nAnd blogs.", "| toy | chains | 7 |", f"{figure:.3f}", "seed"):
        assert part in card.text
    assert "trained on 7 of the test sentences" in card.text


def test_a_compact_copy_can_be_trained_further_and_its_card_lists_the_parents(
    span_run, toy_corpus, tmp_path
):
    shared = share_run(span_run, tmp_path / "shared", compact=True)
    assert (shared.model / "model.int8.safetensors").is_file()
    config = SpanConfig(data=(str(toy_corpus),), init=str(shared.path), epochs=1, keep_overlap=True)
    card = (
        share_run(fit(config, tmp_path / "run").path, tmp_path / "next").path / "README.md"
    ).read_text()
    assert card.count("An unpublished run, which was trained on `toy:chains`.") == 2


def test_a_released_run_can_be_shared(tmp_path):
    old = ROOT / "tests" / "data" / "run-format-1"
    shared = share_run(old, tmp_path / "shared")
    assert Predictor.load(shared.path).predict(TEXTS) == Predictor.load(old).predict(TEXTS)
    assert "not calibrated" in (shared.path / "README.md").read_text()


def test_a_refusal_writes_nothing(memorized_run, tmp_path):
    with pytest.raises(FactError, match="exists already"):
        share_run(memorized_run, tmp_path)
    with pytest.raises(FactError, match="no compact form"):
        share_run(memorized_run, tmp_path / "shared", compact=True)
    assert list(tmp_path.iterdir()) == []


class Hub(BaseHTTPRequestHandler):
    """Serves `server.files[revision]` as the repository lab/news."""

    def do_GET(self):
        path = urlsplit(self.path).path.removeprefix("/api/models")
        user, repository, action, revision, *rest = path.strip("/").split("/")
        revision = {commit: name for name, commit in COMMITS.items()}.get(revision, revision)
        if (user, repository) != ("lab", "news") or revision not in self.server.files:
            return self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        files, name = self.server.files[revision], "/".join(rest)
        if action == "tree":
            entries = [
                {"type": "file", "path": file, "size": len(content), "oid": digest(content)}
                for file, content in files.items()
            ]
            return self.answer(200, json.dumps(entries).encode(), {})
        if name not in files:
            return self.answer(404, b"", {"X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": COMMITS[revision], "ETag": f'"{digest(files[name])}"'}
        return self.answer(200, files[name], headers)

    do_HEAD = do_GET

    def answer(self, status, content, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def digest(content):
    return hashlib.sha1(content).hexdigest()


@pytest.fixture
def hub(memorized_run, span_run, tmp_path, monkeypatch):
    """The files of the hub's revisions. `main` is a generative run, and `v1` a span run."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files = {
        "main": files_of(share_run(memorized_run, tmp_path / "main").path),
        "v1": files_of(share_run(span_run, tmp_path / "v1").path),
    }
    endpoint = f"http://127.0.0.1:{server.server_port}"
    variables = {"HF_ENDPOINT": endpoint, "HF_HUB_CACHE": str(tmp_path / "cache")}
    for name, value in (variables | {"HF_HUB_OFFLINE": "0", "NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    # huggingface_hub has already read those variables in this process.
    template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", variables["HF_HUB_CACHE"])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server.files
    server.shutdown()
    server.server_close()


def test_the_command_predicts_with_a_run_on_the_hub_and_later_offline(hub, span_run):
    script = Path(sys.executable).with_name("fact-train")
    done = subprocess.run(
        [script, "predict", "hf://lab/news@v1", "-"], input=TEXTS[0], capture_output=True, text=True
    )
    [expected] = Predictor.load(span_run).predict(TEXTS[0])
    assert len(json.loads(done.stdout)["attitudes"]) == len(expected.attitudes) > 0
    hub.clear()
    program = "from fact_train import Run; print(Run.open('hf://lab/news@v1').published_name)"
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    name = subprocess.check_output([sys.executable, "-c", program], env=offline, text=True)
    assert name.strip() == f"hf://lab/news@{COMMITS['v1']}"


def test_a_name_on_the_hub_stands_wherever_a_run_does(hub, memorized_run, toy_corpus, tmp_path):
    expected = Predictor.load(memorized_run).predict(TOY)
    pickled = pickle.dumps(Predictor.load(Path("hf://lab/news")))
    shutil.rmtree(tmp_path / "cache")
    assert pickle.loads(pickled).predict(TOY) == expected
    combined = combine("ensemble", ["hf://lab/news", memorized_run], inputs=TOY)
    assert [len(each.attitudes) for each in combined] == [len(each.attitudes) for each in expected]
    config = by_heart("", toy_corpus, init="hf://lab/news", weight=())
    shared = share_run(fit(config, tmp_path / "run").path, tmp_path / "shared")
    assert shared.config.init == f"hf://lab/news@{COMMITS['main']}"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf://news", "Write hf://USER/REPO"),
        ("hf://lab/other", "cannot be fetched"),
        ("hf://lab/news@v2", "cannot be fetched"),
        ("hf://lab/news", "holds no run"),
    ],
)
def test_a_wrong_name_on_the_hub_is_explained(hub, name, message):
    del hub["main"]["run.json"]
    with pytest.raises(FactError, match=message):
        Run.open(name)


def test_code_and_pickles_are_neither_fetched_nor_run(hub, tmp_path, monkeypatch):
    config = json.loads(hub["main"]["model/config.json"])
    config |= {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    hub["main"]["model/config.json"] = json.dumps(config).encode()
    hub["main"]["model/custom.py"] = b"raise SystemExit"
    hub["main"]["model/pytorch_model.bin"] = pickle.dumps({})
    questions = []
    monkeypatch.setattr("builtins.input", questions.append)
    with pytest.raises(FactError, match="custom code"):
        Predictor.load("hf://lab/news")
    assert questions == []
    assert not {".py", ".bin"} & {path.suffix for path in (tmp_path / "cache").rglob("*")}
