"""Every shipped experiment, through the `fact` command, on tiny models and the invented release."""

import dataclasses
import gc
import json
import re
from importlib import import_module
from importlib.util import find_spec

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from fact_cli.cli import cli
from fact_cli.experiment import RECIPES, shipped_experiments
from fact_eval import write_records
from fact_train.experiments import read_experiment
from factbank_db import SplitRule, import_corpus, load_corpus, resplit
from tests.support import INVENTED_FACTBANK, SHARED

SHIPPED = {name: read_experiment(path, RECIPES) for name, path in shipped_experiments().items()}
PAPERS = SHARED.parent / "papers"
AUXILIARY = ("cb", "rp", "mv", "meantime", "uw", "uds", "ldccb", "mpqa")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The invented release in both splits, and a few bundled sentences for each other corpus."""
    folder = tmp_path_factory.mktemp("corpora")
    db = folder / "facts.db"
    import_corpus("factbank", INVENTED_FACTBANK, "factbank", db)
    resplit("factbank", SplitRule(by="sentence"), db, name="factbank-old")
    short = {
        projection: iter(r for r in splits["train"] if r.attitudes and len(r.text) < 70)
        for projection in ("author", "opinion")
        for splits in [load_corpus("sample", projection)]
    }
    for name in AUXILIARY:
        for split in ("train", "dev", "test"):
            records = [next(short["opinion" if name == "mpqa" else "author"]) for _ in range(2)]
            if name in ("cb", "rp", "mv"):
                records = [replace(r, attitudes=r.attitudes[:1], exhaustive=False) for r in records]
            write_records(records, folder / name / f"{split}.jsonl")
        import_corpus("records", folder / name, name, db)
    return db


@pytest.fixture(scope="module")
def fact_experiment(store, tiny_t5_model, tiny_encoder, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    tiny = ["--model", f"generative={tiny_t5_model}", "--model", f"span={tiny_encoder}"]
    tiny += ["--seeds", "7", "--set", "epochs=1", "--set", "max_train=4", "--set", "precision=fp32"]
    tiny += ["--set", "generative.max_tokens=256", "--db", str(store), "--out", str(out)]

    def invoke(*arguments):
        return CliRunner().invoke(cli, ["experiment", *tiny, *arguments], catch_exceptions=False)

    invoke.out = out
    # The runner collects garbage after each run, which takes longer than a tiny run does unless
    # the libraries' objects are left out of it.
    import_module("fact_train.harness.training")
    gc.freeze()
    yield invoke
    gc.unfreeze()


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_experiment_ends_in_a_whole_table_and_a_page(name, fact_experiment):
    systems = SHIPPED[name].systems.values()
    if any(s.combiner == "pos-switch" for s in systems) and not find_spec("en_core_web_sm"):
        pytest.skip("spaCy's English model is not installed")
    # The invented release takes the main corpus's place, and that of the far larger bundled one.
    corpora = ["--corpus", f"{(SHIPPED[name].corpus or [''])[0]}=factbank"]
    for bundled in ("sample", "sample-large"):
        if any(f"{bundled}:chains" in system.settings.get("data", ()) for system in systems):
            corpora += ["--corpus", f"{bundled}=factbank-old"]
    result = fact_experiment(name, *corpora, "--json")
    assert result.exit_code == 0, result.output
    report = json.loads(result.stdout)
    entries = [entry for section in report["sections"] for entry in section["systems"]]
    assert {e["name"] for e in entries} == {"majority", *(s.name for s in systems if not s.hidden)}
    assert all(entry["state"] == "done" and entry["figures"] for entry in entries)
    assert not any(entry["published"] for entry in entries), "these are not the papers' models"
    if name.startswith("2023"):
        assert all("nearest-word" in s["comparison"]["signature"] for s in report["sections"])
    folder = fact_experiment.out / "experiments" / name
    assert "majority label" in (folder / "table.tex").read_text(encoding="utf-8")
    assert "majority label" in (folder / "page.html").read_text(encoding="utf-8")


def states(result):
    return [run["state"] for run in json.loads(result.stdout)["runs"]]


def test_two_tables_share_their_runs(fact_experiment):
    assert fact_experiment("2023-table-6").exit_code == 0
    listed = fact_experiment("2023-table-5", "--only", "fbao,inline", "--dry-run", "--json")
    assert states(listed) == ["finished", "finished"]


def test_absent_corpora_are_skipped_with_the_way_to_obtain_them(fact_experiment, tmp_path):
    result = fact_experiment("2023-table-4", "--db", str(tmp_path / "none.db"))
    assert result.exit_code == 1, "nothing at all was measured"
    assert re.search(r"FBST, CB \[\d\] +skipped", result.stdout)
    assert "LDC2009T23" in result.stdout and "factbank-db fetch cb" in result.stdout
    assert not (tmp_path / "none.db").exists()


def test_quick_takes_one_seed_of_each_family_on_the_bundled_corpus(tmp_path):
    arguments = ["generative-vs-span", "--quick", "--dry-run", "--json", "--out", str(tmp_path)]
    listed = json.loads(CliRunner().invoke(cli, ["experiment", *arguments]).stdout)
    assert [(r["systems"], r["seed"]) for r in listed["runs"]] == [
        (["generative"], 7),
        (["span"], 7),
    ]
    assert not listed["skipped"] and not list(tmp_path.iterdir())


def test_shares_then_collect_make_the_table_and_collect_trains_nothing(fact_experiment):
    arguments = ["2022-table-10", "--seeds", "3"]
    assert fact_experiment(*arguments, "--shard", "2/2").exit_code == 0
    early = fact_experiment(*arguments, "--collect")
    assert early.exit_code == 1 and re.search(r"FB\+CB \[1\] +unfinished", early.stdout)
    assert states(fact_experiment(*arguments, "--dry-run", "--json")) == ["to train", "finished"]
    assert fact_experiment(*arguments, "--task", "1/2").exit_code == 0
    assert fact_experiment(*arguments, "--collect").exit_code == 0


def test_prepare_says_how_to_obtain_what_it_cannot_fetch(fact_experiment, tiny_encoder, tmp_path):
    assert fact_experiment("2022-table-11", "--prepare").stdout == f"model {tiny_encoder}: ready\n"
    result = fact_experiment("2022-table-11", "--prepare", "--db", str(tmp_path / "none.db"))
    assert result.exit_code == 1
    assert "corpus factbank: Get FactBank 1.0" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["2023-tabel-4"], "Did you mean '2023-table-4'"),
        (["mine.toml"], "mine.toml: There is no such file"),
        (["2023-table-4", "--shard", "0/4"], "counts from 1"),
        (["2023-table-4", "--seeds", "7;21"], "whole numbers"),
        (["2023-table-4", "--dry-run", "--collect"], "only one of"),
    ],
)
def test_a_wrong_argument_gets_one_line(arguments, message, fact_experiment):
    result = fact_experiment(*arguments)
    assert result.exit_code and message in result.stderr


def test_with_no_name_the_shipped_experiments_are_listed():
    listed = CliRunner().invoke(cli, ["experiment"]).stdout
    assert [line.split()[0] for line in listed.splitlines()] == list(SHIPPED)


@pytest.mark.parametrize("name", [name for name in SHIPPED if name[:4].isdecimal()])
def test_no_default_of_the_toolkit_reaches_a_papers_system(name):
    # The file's `keep_overlap` is about scoring. In training, the protocol decides the overlap.
    unset = {"init", "max_train", "seed", "keep_overlap", "logger"}
    machine = {"db", "device", "precision", "devices", "nodes", "checkpointing", "cuda_graph"}
    for system in SHIPPED[name].systems.values():
        if system.family:
            settings = {field.name for field in dataclasses.fields(system.config())}
            if system.family == "generative":  # It validates each epoch, which TOML cannot state.
                settings.remove("validate_every")
                assert system.config().validate_every is None
            else:  # TOML cannot state that a span model has no teacher either.
                settings.remove("teacher")
                assert system.config().teacher is None
            assert settings - unset - machine == system.settings.keys(), "state it in recipes.toml"
            assert not system.config().keep_overlap


@pytest.mark.skipif(not PAPERS.is_dir(), reason="the papers are absent")
@pytest.mark.parametrize("name", SHIPPED)
def test_each_published_row_stands_on_one_line_of_its_paper(name):
    (paper,) = PAPERS.glob("2022*" if name.startswith("2022") else "2023*")
    text = paper.read_text(encoding="utf-8").replace(r"\pm", "±")
    text = re.sub(r"\\scriptstyle|[{}$~ ]", "", text)
    lines = [set(re.findall(r"\d\.\d+(?:±\d\.\d+)?|\d+%", line)) for line in text.splitlines()]
    published = [system.published for system in SHIPPED[name].systems.values()]
    for by_corpus in [*published, *SHIPPED[name].quoted.values()]:
        for cells in by_corpus.values():
            rows = [cells]
            if (
                name == "generative-vs-span"
            ):  # Its rows join a figure of Table 5 and one of Table 6.
                rows = [[cell] for cell in cells]
            elif SHIPPED[name].error_reduction:  # The paper's text gives these with their sign.
                rows = [cells[:-1], cells[-1:]]
            for row in rows:
                assert any(set(row) - {"-"} <= line for line in lines), row
