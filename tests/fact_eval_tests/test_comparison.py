"""Intervals and tests against scipy's, and the tables that show them."""

import json
import statistics

import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx
from scipy import stats

from fact_eval import FactError, compare, comparison_table, score
from fact_eval.comparison import error_reduction, holm
from tests.fact_eval_tests.samples import noisy, output, random_gold, record, wu

GOLD = random_gold(0, 60)
GOOD, BAD = noisy(GOLD, 1, 0.25), noisy(GOLD, 2, 0.35)


def f1_by_unit(gold, predicted, units):
    """Twice the correct attitudes, and gold plus predicted ones, for each unit."""
    rows = []
    for unit in units:
        result = score([gold[i] for i in unit], [predicted[i] for i in unit])
        size = result["counts"]["gold"] + result["counts"]["predicted"]
        rows.append((result["full"]["f1"] * size if size else 0, size))
    return np.array(rows)


def f1_of(rows):
    def f1(chosen, axis=-1):
        sums = rows[chosen.astype(int)].sum(axis=-2)
        return sums[..., 0] / sums[..., 1]

    return f1


@pytest.mark.parametrize("documents,resamples,within", [(8, np.inf, 1e-9), (0, 9999, 0.02)])
def test_p_and_intervals_equal_scipys(documents, resamples, within):
    gold, size = random_gold(0, 60, documents), documents or 60
    units = [range(unit, 60, size) for unit in range(size)]
    f1 = f1_of(np.vstack([f1_by_unit(gold, system, units) for system in (GOOD, BAD)]))
    good, bad = np.arange(size), np.arange(size) + size
    reference = stats.permutation_test(
        (good, bad),
        lambda a, b, axis: f1(a) - f1(b),
        permutation_type="samples",
        n_resamples=resamples,
        rng=0,
    )
    result = compare(gold, {"bad": BAD, "good": GOOD})
    (test,) = result["tests"]
    assert test["p_value"] == approx(reference.pvalue, abs=within)
    assert test["difference"] == approx(reference.statistic)
    unit = "document" if documents else "sentence"
    assert (result["resampling"]["unit"], result["resampling"]["units"]) == (unit, size)
    for ours, statistic in [
        (result["systems"][1]["figures"]["full.f1"], f1),
        (test, lambda chosen, axis: f1(chosen) - f1(chosen + size)),
    ]:
        interval = stats.bootstrap((good,), statistic, method="percentile", rng=0)
        assert (ours["low"], ours["high"]) == approx(interval.confidence_interval, abs=0.006)


@pytest.mark.parametrize("metric", ["full", "macro_f1", "raw.triplet.recall", "CT-", "polarity"])
def test_identical_systems_get_p_of_one(metric):
    systems = {"a": [GOOD, BAD], "b": [BAD[::-1], GOOD]}
    (test,) = compare(GOLD, systems, [metric], resamples=200)["tests"]
    assert (test["p_value"], test["difference"], test["error_reduction"]) == (1, 0, 0)


def test_seeds_give_the_mean_and_sample_sd_of_score():
    runs = [noisy(GOLD, seed) for seed in (7, 21, 42)]
    result = compare(GOLD, {"seeds": runs, "perfect": GOLD}, resamples=999)
    values = [score(GOLD, run)["macro_f1"] for run in runs]
    figures = result["systems"][0]["figures"]["macro_f1"]
    assert (figures["mean"], figures["sd"]) == approx((np.mean(values), statistics.stdev(values)))
    assert result["systems"][1]["figures"]["macro_f1"]["sd"] is None
    assert (result["tests"][0]["p_value"], result["tests"][0]["error_reduction"]) == (0.001, 1)


def test_several_tests_are_corrected_by_holm():
    assert holm([0.01, 0.04, 0.03, 0.6]) == approx([0.04, 0.09, 0.09, 0.6])
    tests = compare(GOLD, {"a": BAD, "b": GOOD, "c": GOLD}, all_pairs=True, resamples=99)["tests"]
    assert [test["system"] + test["against"] for test in tests] == ["ba", "ca", "cb"]
    assert [test["p_value"] for test in tests] == holm([test["p_uncorrected"] for test in tests])


def test_error_reduction_is_the_2022_papers():
    assert round(100 * error_reduction("macro_f1", 0.701, 0.786)) == 28
    assert error_reduction("mae", 0.4, 0.3) == approx(0.25)
    assert error_reduction("full.f1", 1.0, 0.9) is None


def test_a_single_document_is_resampled_by_sentence():
    gold = [replace(sentence, document="only") for sentence in GOLD]
    assert compare(gold, {"a": GOOD}, resamples=10)["resampling"]["unit"] == "sentence"


def test_gold_heads_are_not_ranked_against_end_to_end():
    given = wu(exhaustive=False, extra={"gold_heads": True})
    with pytest.raises(FactError, match="'given' was given the gold heads and 'found' is end"):
        compare([wu()], {"found": [wu()], "given": [given]})


def test_regressions_are_tested_on_pearson_which_a_constant_lacks():
    def system(*scores):
        return [record("a", ("a", x), id=str(n), projection="author") for n, x in enumerate(scores)]

    systems = {"flat": system(1.0, 1.0, 1.0), "good": system(-1.0, 0.0, 1.0)}
    result = compare(system(-3.0, 0.0, 3.0), systems, resamples=50)
    assert result["metrics"][:2] == ["pearson", "mae"]
    assert result["tests"][0]["p_value"] is result["systems"][0]["figures"]["pearson"] is None
    assert json.loads(comparison_table(result, "json"), parse_constant=pytest.fail) == result


def test_only_shared_figures_are_shown_and_a_typo_gets_a_hint():
    systems = {"chains": [wu()], "triplets": [output("(Wu, double, true)")]}
    assert compare([wu()], systems, resamples=10)["metrics"] == ["triplet.f1"]
    with pytest.raises(FactError, match="'triplets' has no full"):
        compare([wu()], systems, ["full"], resamples=10)
    with pytest.raises(FactError, match="Did you mean 'triplet'"):
        compare([wu()], systems, ["tripelt"])


def test_a_name_stays_text_in_every_table():
    result = compare(GOLD, {"a_b|50%\x1b": [GOOD, BAD], "b": BAD}, resamples=10)
    text, markdown, latex = (comparison_table(result, s) for s in ("text", "markdown", "latex"))
    assert "60 sentences" in text and " ± " in text and "\x1b" not in text
    assert r"| a\_b\|50%" in markdown
    assert r"a\_b\textbar{}50\%" in latex and r"$\pm$" in latex


def test_asking_for_a_correlation_end_to_end_says_what_it_needs():
    silent = [replace(sentence, attitudes=()) for sentence in GOLD]
    with pytest.raises(FactError, match="a prediction for each of the author's targets"):
        compare(GOLD, {"silent": silent}, ["pearson"])
