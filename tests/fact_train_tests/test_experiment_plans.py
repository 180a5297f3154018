"""Reading an experiment, its options, and which runs it makes. Nothing here trains."""

import random
import shutil

import pytest

from fact_eval import FactError, write_records
from fact_train.experiments import (
    Options,
    make_plan,
    outline,
    outline_text,
    read_experiment,
    train_missing,
)
from fact_train.experiments.overrides import with_options
from factbank_db import load_corpus

FILE = """
corpus = "./news"
seeds = [1, 2]
figures = ["triplet", "author"]

[quick]
only = ["t5", "pair"]
epochs = 2
span.epochs = 1

[recipes.small]
family = "generative"
epochs = 4

[defaults]
data = ["./news:chains"]

[systems.t5]
recipe = "small"
published."./news" = ["0.5±0.1", "-"]

[systems.again]
recipe = "t5"
data = ["./news"]
device = "cpu"
normalize = false

[systems.pair]
family = "span"
published."./news" = ["0.6", "0.7"]

[systems.tuned]
recipe = "t5"
init = "t5"
data = ["./other"]

[systems.both]
combiner = "ensemble"
inputs = ["t5", "pair"]
published."./news" = ["0.8", "0.9"]
"""


@pytest.fixture(scope="module")
def sentences():
    return load_corpus("sample")["train"]


@pytest.fixture(autouse=True)
def corpora(sentences, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    remaining = iter(sentences)
    for name in ("news", "other"):
        for split in ("train", "dev", "test"):
            write_records([next(remaining) for _ in range(3)], f"{name}/{split}.jsonl")


def read(text=FILE):
    with open("mine.toml", "w", encoding="utf-8", newline="") as file:
        file.write(text)
    return read_experiment("mine.toml")


def plan(text=FILE, **options):
    return make_plan(read(text), Options(**options))


def folders(system, **options):
    return [training.folder for training in plan(**options).rows[system].runs]


def test_systems_with_the_same_settings_and_data_share_their_runs():
    runs = outline(plan())["runs"]
    assert [(run["systems"], run["seed"]) for run in runs] == [
        (systems, seed) for systems in (["t5", "again"], ["pair"], ["tuned"]) for seed in (1, 2)
    ]


def test_a_run_is_known_by_its_datas_content_and_not_by_its_place(sentences):
    before = folders("t5")
    shutil.copytree("news", "elsewhere/news")
    assert folders("t5", corpus=["elsewhere/news"]) == before
    write_records(sentences[50:53], "news/train.jsonl")
    assert not set(folders("t5")) & set(before)


def test_other_weights_in_the_same_folder_make_another_run(tmp_path):
    (tmp_path / "weights").mkdir()
    found = []
    for content in ("a", "b", "a"):
        (tmp_path / "weights" / "model.safetensors").write_text(content)
        found.append(folders("t5", set=["model=weights"]))
    assert found[0] == found[2] != found[1]


def test_a_run_whose_data_changed_after_planning_is_not_trained_under_the_old_name(sentences):
    planned = plan(only=["t5"], seeds=[1])
    write_records(sentences[50:53], "news/train.jsonl")
    (reason,) = train_missing(planned).values()
    assert "changed while the experiment was running" in reason
    assert not planned.runs[0].folder.exists()


def test_the_librarys_quick_table_may_name_a_family_that_is_not_installed(tmp_path):
    read()
    (tmp_path / "library.toml").write_text("[quick]\nabsent.epochs = 9\ngenerative.patience = 9")
    experiment = with_options(read_experiment("mine.toml", "library.toml"), Options(quick=True))
    assert experiment.systems["t5"].config().patience == 9


def test_the_outline_cannot_control_the_terminal():
    text = outline_text(plan('title = "a\\u001b]0;b\\u0007"' + FILE))
    assert text.startswith("a ]0;b \nRuns: 6, of which 6 to train.\n  t5, again  seed 1  to train")


def test_a_change_to_a_parent_changes_the_runs_that_start_from_it():
    assert not set(folders("tuned", set=["t5.warmup=0.2"])) & set(folders("tuned"))
    assert [training.parent.folder for training in plan().rows["tuned"].runs] == folders("t5")


def test_a_parent_with_a_seed_of_its_own_is_trained_once_for_all_seeds():
    rows = plan(set=["t5.seed=9"]).rows
    assert [t.parent.config.seed for t in rows["tuned"].runs] == [9, 9]
    assert [t.config.seed for t in rows["tuned"].runs] == [1, 2]


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_shares_hold_every_run_once_and_after_its_parent(count):
    whole = plan()
    shares = [whole.share(number, count) for number in range(1, count + 1)]
    assert sorted(t.folder for s in shares for t in s) == sorted(t.folder for t in whole.runs)
    for share in shares:
        assert all(t.parent in share[:place] for place, t in enumerate(share) if t.parent)


def test_only_keeps_what_a_system_needs_and_hides_it():
    rows = plan(only=["both"]).rows
    hidden = {name: row.system.hidden for name, row in rows.items()}
    assert hidden == {"t5": True, "pair": True, "both": False}


def test_set_reaches_a_family_or_a_system_and_goes_over_quick():
    def configs(**options):
        return [training.config for training in plan(quick=True, **options).runs]

    assert [(config.epochs, config.seed) for config in configs()] == [(2, 1), (1, 1)]
    assert [config.epochs for config in configs(set=["epochs=5", "pair.epochs=6"])] == [5, 6]
    t5, pair = configs(set=["format=tuple", "span.learning-rate=1e-4"])
    assert (t5.format, t5.learning_rate != 1e-4, pair.learning_rate) == ("tuple", True, 1e-4)


def test_a_corpus_that_is_named_twice_is_trained_on_once():
    mixed = plan(set=['t5.data=["./news", "./other"]', "t5.weight=[2, 3]"], corpus=["./other"])
    config = mixed.rows["t5"].runs[0].config
    assert (len(config.data), config.weight) == (1, (2.0,))


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, ["t5", "pair", "both"]),
        ({"seeds": [5], "set": ["device=cpu", "precision=bf16"]}, ["t5", "pair", "both"]),
        ({"set": ["span.model=other"]}, ["t5"]),
        ({"set": ["protocol=paper"]}, []),
        ({"corpus": ["./other"]}, []),
        ({"split": "dev"}, []),
        ({"quick": True}, []),
    ],
)
def test_published_figures_stay_only_with_the_system_as_written(options, kept):
    systems = with_options(read(), Options(**options)).systems
    assert [name for name, system in systems.items() if system.published] == kept


def test_a_note_names_a_corpus_that_the_user_chose_but_not_its_path(tmp_path):
    chosen = plan(corpus=[str(tmp_path / "other")]).experiment
    assert list(chosen.notes) == ["The corpus other is used in place of news."]
    assert not plan(f'default_corpus = "./other"\n{FILE}').experiment.notes


def test_an_absent_corpus_skips_its_rows_and_those_made_from_them():
    listed = outline(plan(set=['pair.data=["./news", "uw", "mpqa"]'], test_on=["cb"]))
    assert listed["skipped"] == {"pair": "It needs uw and mpqa.", "both": "It needs uw and mpqa."}
    assert list(listed["data_needed"]) == ["cb", "uw", "mpqa"]
    assert len(listed["runs"]) == 4


def test_a_system_names_once_each_absent_corpus_of_its_own_and_of_its_inputs():
    changes = ["t5.data=uw", 'pair.data=["uw", "mpqa"]', "tuned.data=cb"]
    skipped = outline(plan(set=changes))["skipped"]
    assert skipped["both"] == "It needs uw and mpqa."
    assert skipped["tuned"] == "It needs uw and cb."


def test_a_dry_run_names_every_missing_corpus_model_and_tagger(monkeypatch, tmp_path):
    monkeypatch.setattr("fact_baselines.combiners.pos_switch.SPACY_MODEL", "absent_tagger")
    text = FILE.replace('"ensemble"', '"pos-switch"').replace('"span"\n', '"span"\ntest = "cb"\n')
    changes = ["pair.data=uw", "span.model=nobody/absent", f"generative.model={tmp_path}"]
    planned = plan(text, set=changes)
    assert list(outline(planned)["data_needed"]) == ["uw", "cb"]
    assert list(outline(planned)["also_needed"]) == ["nobody/absent", "pos-switch"]
    assert "spacy download absent_tagger" in outline_text(planned)


def test_a_corpus_without_the_projection_is_skipped_but_a_damaged_one_is_an_error(tmp_path):
    write_records(load_corpus("./other", "author")["train"], "other/train.jsonl")
    skipped = outline(plan(set=["tuned.data=./other:source-target"]))["skipped"]
    assert "cannot give source-target" in skipped["tuned"]
    (tmp_path / "other" / "train.jsonl").write_text('{"id": "1", "text": \n')
    with pytest.raises(FactError, match=r"train\.jsonl"):
        plan()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds =", "seed =", "Did you mean 'seeds'"),
        ("[1, 2]", "[]", "seeds"),
        ('"triplet"', '"tripplet"', "Did you mean 'triplet'"),
        ("epochs = 4", "epoch = 4", "system t5: The key 'epoch' is unknown. Did you mean 'epochs'"),
        ("epochs = 4", 'epochs = "4"', "system t5: A setting is not valid (Expected `int`"),
        ("normalize =", "normalise =", "Did you mean 'normalize'"),
        ('recipe = "small"', 'recipe = "smal"', "Did you mean 'small'"),
        ('family = "span"', 'family = "spam"', "Did you mean 'span'"),
        ('family = "span"', "", "exactly one of `family`, `combiner` and `greedy`"),
        ('"ensemble"', '"ensamble"', "Did you mean 'ensemble'"),
        (
            'inputs = ["t5", "pair"]',
            'inputs = ["t5", "both"]',
            "The earlier system 'both' is unknown",
        ),
        ('init = "t5"', 'init = "tuned"', "The earlier model 'tuned' is unknown"),
        ('init = "t5"', 'init = "t6"', "t6: This is not a run folder"),
        ('init = "t5"', 'task = "opinion"', "The task 'opinion' is unknown"),
        ('init = "t5"', 'label = "t5"', "labelled 't5' too"),
        ('["0.6", "0.7"]', '["0.6"]', "one cell for each of the 2"),
        ("[systems.pair]", '[systems."a, b"]', "under `label`"),
        ("epochs = 4", "epochs = 4\nEpochs = 5", "recipe small: The key 'epochs' is given twice"),
        ("normalize = false", 'normalize = "nearest"', "Did you mean 'nearest-word'"),
        ('family = "span"', 'family = "span"\nweight = [1, 2]', "system pair: There are 2 values"),
        ("[defaults]", "[defaults", "line 15"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_any_training(old, new, message):
    with pytest.raises(FactError, match=r"^mine\.toml: ") as error:
        plan(FILE.replace(old, new))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["piar"]}, "Did you mean 'pair'"),
        ({"set": ["epoch=3"]}, "Did you mean 'epochs'"),
        ({"set": ["spam.epochs=3"]}, "Did you mean 'span'"),
        ({"set": ["span.format=tuple"]}, "The setting 'format' is unknown"),
        ({"set": ["epochs"]}, "Write SETTING=VALUE"),
        ({"corpus": ["sample:author"]}, "Name the corpus alone"),
        ({"corpus": ["cb=sample"]}, "The corpus 'cb' is unknown"),
    ],
)
def test_a_mistake_in_an_option_is_named(options, message):
    with pytest.raises(FactError) as error:
        plan(**options)
    assert message in str(error.value)


def test_a_file_saved_on_windows_with_capitals_means_the_same():
    clean = plan().runs
    typed = FILE.replace("seeds =", "Seeds =").replace("epochs = 4", "Epochs = 4")
    assert plan(FILE.replace("only =", "Only ="), quick=True).runs == plan(quick=True).runs
    assert plan("\ufeff" + typed.replace("\n", "\r\n")).runs == clean


def test_a_damaged_file_is_planned_or_refused_in_one_line():
    generator, lines = random.Random(0), FILE.splitlines()
    values = ["1", "-1", "true", '""', '"t5"', "[]", "[1]", '["t5"]', "[[]]", "{}", "{a = 1}"]
    keys = ["data", "recipe", "init", "task", "test", "greedy", "only", "notes", "seed", "family"]
    refused = 0
    for _ in range(120):
        place = generator.randrange(len(lines))
        key = generator.choice([lines[place].partition(" =")[0], generator.choice(keys)])
        damaged = [*lines[:place], f"{key} = {generator.choice(values)}", *lines[place + 1 :]]
        try:
            plan("\n".join(damaged), quick=generator.random() < 0.5)
        except FactError as error:
            refused += 1
            assert "\n" not in str(error)
    assert 0 < refused < 120
