"""Experiments that train tiny models: resuming, failures, scoring elsewhere, and the search."""

import gc
import json
import logging
from importlib import import_module
from pathlib import Path
from statistics import fmean, stdev

import pytest
from msgspec.structs import replace

from fact_eval import Attitude, Mention, Record, read_records, score, write_records
from fact_train import Predictor, Run
from fact_train.experiments import (
    Options,
    collect,
    make_plan,
    read_experiment,
    report_table,
    run_experiment,
    train_missing,
)
from fact_train.experiments.search import search_progress
from factbank_db import SplitRule, import_corpus, load_corpus, resplit
from tests.toy import save_before_every_update

REGRESSION = """
seeds = [1]
figures = ["mae", "pearson"]
[defaults]
family = "span"
head = "regression"
data = ["./a:author"]
"""


@pytest.fixture(scope="module")
def sentences():
    # The runner collects garbage after each run; leaving out the libraries' objects is quicker.
    import_module("fact_train.harness.training")
    train = load_corpus("sample")["train"]
    gc.freeze()
    yield [r for r in train if len(r.text) < 90 and any(a.source for a in r.attitudes)]
    gc.unfreeze()


@pytest.fixture
def options(sentences, tiny_encoder, tiny_t5_model, tmp_path, monkeypatch):
    """Corpora `a` to `d` in the working folder, and a maker of options for tiny models."""
    monkeypatch.chdir(tmp_path)
    remaining = iter(sentences)
    for name in "abcd":
        for split in ("train", "dev", "test"):
            write_records([next(remaining) for _ in range(4)], f"{name}/{split}.jsonl")
    tiny = [f"span.model={tiny_encoder}", f"generative.model={tiny_t5_model}", "precision=fp32"]
    return lambda set=(), **others: Options(set=[*tiny, "epochs=1", *set], **others)


def written(text):
    Path("mine.toml").write_text(text, encoding="utf-8")
    return "mine.toml"


def entries(report, section=0):
    return {entry.name: entry for entry in report.sections[section].entries}


def manifests():
    return {path: path.stat().st_mtime_ns for path in Path("runs/trained").glob("*/run.json")}


def test_the_table_has_the_mean_and_sd_of_the_runs_own_scores_and_a_paired_test(options):
    file = written(f"{REGRESSION}[systems.one]\n[systems.same]\n[systems.fast]\nhead_rate = 999")
    for split in ("test", "dev"):
        report = run_experiment(file, options(seeds=[1, 2], split=split))
        found = entries(report)
        values = [Run.open(run).scores[split]["mae"] for run in found["fast"].runs]
        assert f"{fmean(values):.3f} ± {stdev(values):.3f}" in report_table(report)
        assert found["same"].test["p_value"] == 1
        gain = fmean(values) - found["one"].figures["mae"]["mean"]
        assert found["fast"].test["difference"] == pytest.approx(gain) and gain
    assert len(manifests()) == 4
    assert sorted(path.name for path in Path("runs/experiments").iterdir()) == ["mine", "mine-dev"]


def test_after_an_interruption_no_finished_run_or_epoch_is_repeated(options, caplog, monkeypatch):
    save_before_every_update(monkeypatch)

    class Interrupt(logging.Handler):
        def emit(self, record):
            if manifests() and record.getMessage().startswith("epoch 2"):
                raise KeyboardInterrupt

    file, chosen = written(f"{REGRESSION}[systems.one]"), options(["epochs=3"], seeds=[1, 2])
    logger, interrupt = logging.getLogger("fact_train"), Interrupt()
    logger.addHandler(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_experiment(file, chosen)
    finally:
        logger.removeHandler(interrupt)
    before = manifests()
    plan = make_plan(read_experiment(file), chosen)
    assert [training.state for training in plan.runs] == ["finished", "begun"]
    assert not run_experiment(file, chosen).incomplete
    assert before.items() < manifests().items()
    assert "resuming after epoch 1" in caplog.text.lower()
    assert "--resume" not in caplog.text and "Repeat the same command" in caplog.text


def test_one_failed_run_does_not_lose_the_rest(options):
    systems = '[systems.bad]\nmax_tokens = 3\n[systems.child]\ninit = "bad"\n[systems.good]'
    report = run_experiment(written(REGRESSION + systems), options())
    assert report.incomplete == ["bad", "child"]
    assert "subword tokens" in entries(report)["bad"].notes[0]
    assert "has not finished" in entries(report)["child"].notes[0]
    assert entries(report)["good"].figures["mae"]
    assert "failed" in Path("runs/experiments/mine/table.md").read_text(encoding="utf-8")


def test_a_run_from_before_a_setting_existed_is_still_found(options):
    file = written(f"{REGRESSION}[systems.one]")
    folder = Path(entries(run_experiment(file, options()))["one"].runs[0])
    manifest = json.loads((folder / "run.json").read_text(encoding="utf-8"))
    del manifest["config"]["clip"]
    (folder / "run.json").write_text(json.dumps(manifest), encoding="utf-8")
    older = folder.rename(f"{str(folder)[:-8]}00000000")
    for changes, state in (([], "finished"), (["clip=2"], "to train")):
        (training,) = make_plan(read_experiment(file), options(changes)).runs
        assert (training.state, training.folder == older) == (state, state == "finished")


def test_a_system_starts_from_anothers_run_and_each_corpus_is_scored_by_its_own_head(options):
    systems = """[systems.first]
        hidden = true
        [systems.then]
        init = "first"
        data = ["./b:author", "./c:author"]"""
    report = run_experiment(written(REGRESSION + systems), options(test_on=["./c", "./d:author"]))
    run = Run.open(entries(report)["then"].runs[0])
    assert Run.open(run.config.init).tasks[0].name == "a:author"
    predictor = Predictor.load(run.path, precision="fp32")
    for section, (corpus, head) in enumerate((("b", "b"), ("c", "c"), ("d", "b"))):
        gold = load_corpus(f"./{corpus}", "author")["test"]
        expected = score(gold, predictor.predict(gold, task=head))["mae"]
        assert entries(report, section)["then"].figures["mae"]["mean"] == pytest.approx(expected)


def test_test_sentences_that_were_trained_on_are_left_out_unless_the_recipe_keeps_them(options):
    write_records([read_records("a/train.jsonl")[0], *read_records("b/test.jsonl")], "b/test.jsonl")
    for line, size, fate in (("", 4, "left out"), ("keep_overlap = true", 5, "kept")):
        file = written(f"{REGRESSION}[systems.one]\n{line}")
        elsewhere = run_experiment(file, options(test_on=["./b"])).sections[1]
        assert len(elsewhere.gold) == size and fate in elsewhere.notes[0]


def test_sentences_that_a_run_folder_in_init_trained_on_are_left_out(options):
    first = run_experiment(written(f"{REGRESSION}[systems.one]"), options()).entries[0].runs[0]
    write_records([read_records("a/train.jsonl")[0], *read_records("b/test.jsonl")], "b/test.jsonl")
    system = f'[systems.then]\ninit = {json.dumps(first)}\ndata = ["./b:author"]'
    (section,) = run_experiment(written(REGRESSION + system), options()).sections
    assert len(section.gold) == 4 and "1 of the 5 sentences, which are left out" in section.notes[0]


def test_a_corpuss_own_overlap_is_kept_only_under_the_papers_protocol(options):
    write_records([read_records("a/train.jsonl")[0], *read_records("a/test.jsonl")], "a/test.jsonl")
    repeated, *others = read_records("a/test.jsonl")
    write_records([replace(repeated, id="repeat"), *others], "a/test.jsonl")
    file = written(f'{REGRESSION}[systems.one]\n[systems.paper]\nprotocol = "paper"')
    report = run_experiment(file, options())
    default, paper = report.sections
    assert (len(default.gold), default.notes) == (5, [])
    assert len(paper.gold) == 5 and "1 of the 5 sentences, which are kept" in paper.notes[0]
    # A run of fact-train 0.2 has no list of its sentences, and trained on this one.
    path = Path(entries(report)["one"].runs[0], "run.json")
    manifest = json.loads(path.read_text(encoding="utf-8"))
    del manifest["trained_on"]
    path.write_text(json.dumps(manifest), encoding="utf-8")
    assert len(run_experiment(file, options()).sections[0].gold) == 4


def test_kept_predictions_are_not_reused_for_changed_test_data(options):
    file, chosen = written(f"{REGRESSION}[systems.one]"), options(test_on=["./b:author"])
    run_experiment(file, chosen)
    swapped = zip(read_records("b/test.jsonl"), read_records("c/test.jsonl"), strict=True)
    write_records([replace(new, id=old.id) for old, new in swapped], "b/test.jsonl")
    (predicted,) = entries(run_experiment(file, chosen), 1)["one"].predictions.values()
    assert [r.text for r in predicted] == [r.text for r in read_records("c/test.jsonl")]
    assert len(manifests()) == 1


def test_only_the_papers_protocol_repairs_an_invented_word_by_default(options):
    text = """seeds = [1]
        figures = ["author"]
        [defaults]
        family = "generative"
        data = ["./e:author"]
        protocol = "paper"
        format = "tuple"
        max_tokens = 128
        [systems.paper]
        [systems.limited]
        normalize = "near-miss" """
    for split, verb in (("train", "fell"), ("dev", "sank"), ("test", "rose")):
        attitude = Attitude((), Mention(verb, 6, 10), "CT+")
        write_records([Record(split, f"Fares {verb}.", (attitude,))], f"e/{split}.jsonl")
    plan = make_plan(read_experiment(written(text)), options())
    assert not train_missing(plan)
    path = Run.open(plan.runs[0].folder).predictions("test")
    write_records([replace(read_records(path)[0], output="(xoxx, true)")], path)
    report = collect(plan)
    means = {entry.name: entry.figures["author.f1"]["mean"] for entry in report.entries}
    assert (means["paper"], means["limited"]) == (1, 0)
    assert report.sections[1].name == "e:author, paper protocol, near-miss normalization"


def test_a_page_of_an_earlier_table_does_not_stay(options):
    file = written(f"{REGRESSION}[systems.one]")
    run_experiment(file, options(test_on=["./b"]))
    assert len(list(Path("runs/experiments/mine").glob("*.html"))) == 2
    run_experiment(file, options(["max_tokens=3"]))
    assert not list(Path("runs/experiments/mine").glob("*.html"))


def test_one_run_serves_each_of_its_tasks_and_all_of_them(options):
    text = """seeds = [1]
        figures = ["full", "triplet", "author"]
        [defaults]
        family = "generative"
        data = ["./a:source-target", "./a:author-triplets"]
        test = "./a:chains"
        max_tokens = 128
        [systems.sources]
        task = "source-target"
        [systems.author]
        task = "author-triplets"
        [systems.all]
        task = "all"
        [systems.given]
        task = "author-triplets"
        gold_heads = true"""
    report = run_experiment(written(text), options())
    figures = {entry.name: sorted(entry.figures) for entry in report.entries}
    assert figures["sources"] == ["triplet.f1"] and figures["author"] == ["author.f1"]
    assert figures["all"] == ["author.f1", "full.f1", "triplet.f1"]
    assert report.sections[-1].name == "a:chains, gold heads"
    assert len(manifests()) == 1 and not report.incomplete


def test_a_row_without_normalization_shows_the_raw_figure(options):
    text = """seeds = [1]
        figures = ["author"]
        [defaults]
        family = "generative"
        data = ["./a:author"]
        format = "tuple"
        decoding = "free"
        max_tokens = 128
        [systems.normalized]
        [systems.raw]
        normalize = false"""
    plan = make_plan(read_experiment(written(text)), options())
    train_missing(plan)
    writer = import_module("fact_eval.formats").get_format("tuple")
    path = Run.open(plan.runs[0].folder).predictions("test")
    shouted = [
        replace(gold, attitudes=[replace(a, target=replace(a.target, text=a.target.text.upper()))
                                 for a in gold.attitudes])
        for gold in load_corpus("./a", "author")["test"]
    ]  # fmt: skip
    outputs = zip(read_records(path), map(writer.write, shouted), strict=True)
    write_records([replace(record, output=output) for record, output in outputs], path)
    means = {entry.name: entry.figures["author.f1"]["mean"] for entry in collect(plan).entries}
    assert (means["normalized"], means["raw"]) == (1, 0)


def test_a_published_figure_stands_under_ours_only_on_the_corpuss_own_split(options, tiny_encoder):
    import_corpus("records", "a", "mine")
    system = f"""[systems.one]
        label = "<b>&"
        model = {json.dumps(str(tiny_encoder))}
        epochs = 1
        data = ["mine:author"]
        published.mine = ["0.276±0.1200", "-"]
        published_notes = "A caveat." """
    file = written(REGRESSION + system)
    table = report_table(run_experiment(file, options())).splitlines()
    assert table[4].split() == ["published", "[1]", "0.276", "±", "0.1200"]
    assert "[1] A caveat." in table
    page = Path("runs/experiments/mine/page.html").read_text(encoding="utf-8")
    assert "0.276 ± 0.1200" in page and "<b>&" not in page
    resplit("mine", SplitRule(by="sentence", seed=1, ratios=(50, 25, 25)), replace=True)
    assert "published" not in report_table(run_experiment(file, options()))


def test_a_papers_table_has_its_own_pairs_quoted_rows_and_costs(options, tiny_encoder):
    import_corpus("records", "a", "mine")
    top = """error_reduction = true
        costs = true
        quoted."earlier work".mine = ["0.204", "0.702", "-"]"""
    systems = f"""model = {json.dumps(str(tiny_encoder))}
        epochs = 1
        [systems.one]
        [systems.fast]
        head_rate = 999
        [systems.both]
        combiner = "ensemble"
        inputs = ["one", "fast"]
        against = "fast"
        published.mine = ["-", "-", "33%"]
        notes = "A caveat." """
    report = run_experiment(written(top + REGRESSION.replace("./a", "mine") + systems), options())
    one, fast, both = (entries(report)[name] for name in ("one", "fast", "both"))
    assert (fast.test["against"], both.test["against"]) == ("one", "fast")
    network = Predictor.load(one.runs[0]).family.network
    assert one.costs.parameters == sum(weight.numel() for weight in network.parameters())
    assert both.costs.parameters == 2 * one.costs.parameters
    assert one.costs.training_seconds == Run.open(one.runs[0]).manifest["training"]["seconds"]
    assert 0 < both.costs.sentences_per_second < one.costs.sentences_per_second
    markdown = report_table(report, "markdown")
    assert f"| {both.test['error_reduction']:.1%} |" in markdown and "| 33% |" in markdown
    assert "| earlier work |  | 0.204 | 0.702 |" in markdown
    assert "[^tab:mine-1]: A caveat." in markdown
    assert "sentences of “mine:author, gold heads”." in markdown
    assert "permutation tests come from" in markdown and "intervals" not in markdown
    assert r"\label{tab:mine-costs}" in report_table(report, "latex")
    assert "sentences/s" in Path("runs/experiments/mine/page.html").read_text(encoding="utf-8")


def test_the_greedy_search_adds_the_best_corpus_first_and_stops_by_dev(options):
    systems = "".join(f'[systems.{c}]\ndata = ["./a:author", "./{c}:author"]\n' for c in "bcd")
    absent = '[systems.e]\ndata = ["./a:author", "ldccb"]\n'
    search = '[systems.search]\ngreedy = ["a", "b", "c", "d", "e"]'
    file = written(f"{REGRESSION}[systems.a]\n{systems}{absent}{search}")
    plan = make_plan(read_experiment(file), options())

    def finish(training, dev):
        """Train it, and then decide its dev figure. Test says the opposite."""
        plan.run_cache.train(training)
        scores = {"dev": {"pearson": dev, "mae": 0}, "test": {"pearson": -dev, "mae": 0}}
        (training.folder / "scores.json").write_text(json.dumps(scores), encoding="utf-8")

    for training, dev in zip(plan.runs, (0.5, 0.6, 0.4, 0.7), strict=True):
        finish(training, dev)
    for corpora, dev in (("adb", 0.8), ("adbc", 0.75)):
        (waiting,) = search_progress(plan.rows["search"], plan.run_cache).waiting_for
        assert [Path(data.corpus).name for data in waiting.datasets] == list(corpora)
        assert collect(plan).incomplete == ["search"]
        finish(waiting, dev)
    chosen = entries(collect(plan))["search"]
    assert [task.corpus for task in Run.open(chosen.runs[0]).tasks] == list("adb")
    assert "a 0.500, then a+d 0.700, then a+d+b 0.800, then a+d+b+c 0.750" in chosen.notes[0]
