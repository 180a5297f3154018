"""The names of figures, and reading them from results."""

import pytest

from fact_eval import (
    FactError,
    comparable_figures,
    compare,
    figure_name,
    figure_title,
    read_figure,
    score,
)
from tests.fact_eval_tests.samples import noisy, random_gold, wu


@pytest.mark.parametrize(
    "spelling,name,title",
    [
        ("triplet", "triplet.f1", "triplet F1"),
        ("triplet_f1", "triplet.f1", "triplet F1"),
        ("macro-f1", "macro_f1", "macro-F1"),
        ("CT-", "per_label.CT-.f1", "CT- F1"),
        ("polarity", "polarity.macro_f1", "polarity macro-F1"),
        ("raw.full.recall", "raw.full.recall", "raw full recall"),
    ],
)
def test_each_spelling_has_one_full_name(spelling, name, title):
    assert (figure_name(spelling), figure_title(spelling)) == (name, title)


def test_a_typo_gets_a_hint():
    with pytest.raises(FactError, match="Did you mean 'triplet'"):
        figure_name("tripelt")


def paths_of_floats(value, prefix=""):
    for key, inner in value.items():
        if isinstance(inner, dict):
            yield from paths_of_floats(inner, f"{prefix}{key}.")
        elif isinstance(inner, float):
            yield prefix + key, inner


def test_every_figure_of_a_result_can_be_read_and_compared_by_its_path():
    gold = random_gold(0)
    predicted = noisy(gold, 0)
    result = score(gold, predicted)
    figures = dict(paths_of_floats(result))
    assert len(figures) > 100
    assert {name: read_figure(result, name) for name in figures} == figures
    (system,) = compare(gold, {"noisy": predicted}, list(figures), resamples=2)["systems"]
    assert {name: system["figures"][name]["mean"] for name in figures} == pytest.approx(figures)


def test_comparable_figures_start_with_one_that_every_result_has():
    whole, author, triplets = (
        score([wu()], [wu(projection=name)]) for name in ("chains", "author", "source-target")
    )
    assert read_figure(author, "triplet") is None
    assert comparable_figures([whole, author]) == ["author.f1", "macro_f1"]
    assert comparable_figures([whole, author], ["full"]) == ["author.f1", "full.f1"]
    assert comparable_figures([author], ["full", "macro-f1"]) == ["macro_f1"]
    assert comparable_figures([author, triplets]) == []
