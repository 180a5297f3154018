"""Tables for the terminal."""

import pytest

from fact_eval import text_table


def test_names_go_left_and_numbers_right():
    rows = [("split", "sentences"), ("train", 12345), ("dev", "–")]
    assert text_table(rows).splitlines() == [
        "split  sentences",
        "train     12,345",
        "dev            –",
    ]
    assert text_table([("a", "bb"), ("ccc", "d")], left=2) == "a    bb\nccc  d"
    assert text_table([]) == ""


@pytest.mark.parametrize("control", ["\x1b", "\x07", "\x9b", "\r", "\n", "\x08", "\u202e"])
def test_a_cell_cannot_control_the_terminal(control):
    assert text_table([(f"a{control}b", f"c{control}d")]) == "a b  c d"


def test_columns_line_up_under_wide_characters_and_accents():
    rows = [("北京", 1), ("Jose\u0301", 2), ("Wu", 3)]
    assert text_table(rows).splitlines() == ["北京  1", "Jose\u0301  2", "Wu    3"]
