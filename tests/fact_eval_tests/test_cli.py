"""The commands: the same figures as the functions, and one line for a fault."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import fact_eval
from tests.fact_eval_tests.samples import noisy, random_gold, run, run_json, saved, wu


@pytest.fixture
def paths(tmp_path):
    gold = random_gold(0)
    systems = [saved(tmp_path / f"seed-{seed}.jsonl", noisy(gold, seed)) for seed in (1, 2)]
    return saved(tmp_path / "gold.jsonl", gold), *systems


def test_commands_print_what_the_functions_return(paths):
    gold, first, second = paths
    assert run_json("score", gold, first) == fact_eval.score(gold, first)
    assert run_json("errors", gold, first) == fact_eval.errors(gold, first)
    assert run_json("errors", *paths) == fact_eval.differences(*paths)
    systems = {"seed-1": first, "seed-2": second}
    assert run_json("compare", *paths) == fact_eval.compare(gold, systems)


def test_reports_are_readable(paths):
    gold, first, _ = paths
    f1 = fact_eval.score(gold, first)["full"]["f1"]
    assert run("score", gold, first).stdout.splitlines()[1].split()[::3] == ["full", f"{f1:.3f}"]
    assert "wrong polarity\n  s0" in run("errors", gold, first).stdout
    assert f"only {first} is right" in run("errors", *paths).stdout
    latex = run("compare", *paths, "--table", "latex", "--caption", "5%", "--label", "tab:a").stdout
    assert "\\caption{5\\%}\n\\label{tab:a}" in latex


@pytest.mark.parametrize("option", ["--csv", "--html"])
@pytest.mark.parametrize("name", ["sheet.xlsx", "page.PDF", "sheet.csv.gz"])
def test_text_is_not_written_under_the_name_of_a_binary_file(paths, tmp_path, option, name):
    assert "would not open as" in run("view", paths[0], option, tmp_path / name).stderr
    assert not (tmp_path / name).exists()


def test_one_sentence_is_counted_in_the_singular(tmp_path):
    gold = saved(tmp_path / "gold.jsonl", [wu()])
    assert "\n1 sentence, end to end" in run("score", gold, gold).stdout


def test_text_without_labels_is_sent_to_a_model(tmp_path):
    (tmp_path / "article.txt").write_text("Wu said so.\n")
    with pytest.raises(fact_eval.FactError, match="have a model label it first"):
        fact_eval.claims_by_speaker(tmp_path / "article.txt")


def test_a_default_score_is_asked_for_only_in_predictions(tmp_path):
    gold, predicted = tmp_path / "gold.conll", tmp_path / "predicted.conll"
    gold.write_text("0\tPrices\t_\n1\trose\t3.0\n")
    predicted.write_text("0\tPrices\t_\n1\trose\tDEFAULT\n")
    assert "--default-score" in run("score", gold, predicted).stderr
    assert "Give a file of gold scores" in run("score", predicted, gold).stderr


def test_seeds_are_lists_patterns_or_a_repeated_name(paths, tmp_path):
    gold, first, second = paths
    systems = [f"a={first},{second}", f"b={tmp_path}/seed-*", f"c={first}", f"c={second}"]
    result = run_json("compare", gold, *systems, first, first, "--resamples", 10)
    assert [len(system["runs"]) for system in result["systems"]] == [2, 2, 2, 1, 1]


def test_standard_input_and_label_maps(tmp_path):
    gold, answer = saved(tmp_path / "gold", [wu()]), "\ufeff(wu, double, yes); (oops\r\n"
    as_file = saved(tmp_path / "map.json", '{"yes": "CT+"}')
    for label_map in "yes=CT+, no=false", '{"yes": "true"}', as_file:
        result = run_json("score", gold, "-", "--label-map", label_map, input=answer)
        assert result["triplet"]["precision"] == 0.5
    report = run("score", gold, "-", "--label-map", as_file, input=answer).stdout
    assert "raw F1" in report and "false positive: 1" in report and "mentions repaired: 1" in report


def test_a_page_can_be_made_from_standard_input(paths, tmp_path):
    gold, first, second = paths
    page = tmp_path / "page.html"
    result = run("compare", gold, first, "b=-", "--html", page, input=Path(second).read_bytes())
    assert result.exit_code == 0 and "<svg" in page.read_text("utf-8")


@pytest.mark.parametrize(
    "arguments,message",
    [
        ("score gold absent", "absent: No such file"),
        ("score gold", "second file"),
        ("score empty gold", "is empty"),
        ("score outputs gold", 'line 1: This gold has no "attitudes"'),
        ("score - -", "cannot both be standard input"),
        ("score gold gold --label-map yes=sure", "The label 'sure' is unknown"),
        ("score gold gold --default-score nan", "not a number"),
        ("compare gold gold empty", "System 'empty': There is no prediction"),
        ("compare gold gold --baseline glod", "Did you mean 'gold'"),
        ("convert gold gold --to jiant", "would be lost"),
        ("view gold --html gold", "would be lost"),
        ("errors gold gold --sheet gold", "would be lost"),
    ],
)
def test_a_fault_is_one_line_and_loses_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    for name, content in {"gold": [wu()], "empty": "", "outputs": [{"output": "none"}]}.items():
        saved(tmp_path / name, content)
    result = run(*arguments.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
    assert fact_eval.read_records("gold") == [wu()]


def test_a_sheet_is_replaced_only_until_it_is_filled_in(paths, tmp_path):
    sheet = tmp_path / "sheet.csv"
    assert [run("errors", *paths, "--sheet", sheet).exit_code for _ in range(2)] == [0, 0]
    sheet.write_text(sheet.read_text("utf-8").replace('"",""\n', '"Noun",""\n', 1), "utf-8")
    assert run("errors", *paths, "--sheet", sheet).exit_code == 1


def test_convert_and_view_write_what_their_options_name(tmp_path):
    gold = saved(tmp_path / "gold", [wu()])
    run("convert", gold, tmp_path / "out.conll")
    assert "2\tsold\t3.0" in (tmp_path / "out.conll").read_text()
    strings = run("convert", gold, "--to", "strings").stdout
    assert strings == "sold true, said true, double unknown Wu true\n"
    assert run("view", "-", "--gold", gold, input=strings).stdout == run("view", gold).stdout
    assert run("view", gold, "--csv", "-").stdout.count("\n") == 5


def test_output_is_utf8_in_any_locale(paths):
    command = [sys.executable, "-c", "from fact_eval.cli import cli; cli()", "convert", paths[0]]
    written = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert written == Path(paths[0]).read_bytes()


def test_help_loads_no_numpy_and_scoring_no_model_library(paths):
    program = (
        "import sys; from fact_eval.cli import cli\n"
        "cli(['--help'], standalone_mode=False); assert 'numpy' not in sys.modules\n"
        "assert not {'msgspec', 'fact_eval.formats'} & set(sys.modules)\n"
        "cli(['compare', *sys.argv[1:]], standalone_mode=False)\n"
        "assert not {'torch', 'transformers', 'spacy', 'scipy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, *paths], check=True, capture_output=True)
