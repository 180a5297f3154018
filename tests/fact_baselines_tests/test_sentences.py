from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from fact_baselines.sentences import FIRST_WORD, ColumnKind, tokenize, typed_text


@pytest.fixture(scope="module")
def tokenizer(tiny_encoder):
    return Tokenizer.from_file(str(tiny_encoder / "tokenizer.json"))


@pytest.mark.parametrize(
    ("tokenized", "typed"),
    [
        ("`` He did n't pay $ 5 ( 3 % ) , '' Wu said .", '"He didn\'t pay $5 (3%)," Wu said.'),
        ('She said " no " and " yes . "', 'She said "no" and "yes."'),
        ('It ends here . "', 'It ends here."'),
        ("They 're the banks ' and Wu 's .", "They're the banks' and Wu's."),
        (" Two\u00a0spaces  and a\r\nbreak ", "Two spaces and a break"),
        ("“ Up .5 percent ! ”", '"Up .5 percent!"'),
    ],
)
def test_tokenized_and_typed_text_reach_the_encoder_alike(tokenized, typed):
    assert typed_text(tokenized)[0] == typed_text(typed)[0] == typed


def test_a_span_covers_its_own_subwords_whatever_was_removed_before_it(tokenizer):
    text = "`` Well , '' Muñoz   said ."
    [sentence] = tokenize(tokenizer, [text], with_columns=False)
    tokens = sentence.tokens_of((text.index("Muñoz"), text.index("oz") + 2))
    assert tokenizer.decode([sentence.ids[token] for token in tokens]).strip() == "Muñoz"


def test_words_that_share_a_subword_are_told_apart_and_bounded(tiny_encoder):
    tokenizer = Tokenizer.from_file(str(tiny_encoder / "tokenizer.json"))
    tokenizer.add_tokens(["'re", "-" * 50])
    [sentence] = tokenize(tokenizer, ["We're" + "-" * 50], with_columns=True)
    word, fused = ColumnKind.WORD, ColumnKind.FUSED_WORD
    assert sentence.kinds[FIRST_WORD:] == [word, word, fused, word, fused, fused]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(text=st.text(" \n\u200b`'\"“”’.,($n'ts北🙂é-", max_size=30))
def test_any_text_keeps_its_offsets_in_order(tokenizer, text):
    plain, origin = typed_text(text)
    assert all(before < after for before, after in pairwise(origin))
    assert [text[o] for c, o in zip(plain, origin, strict=True) if c.isalpha()] == [
        character for character in text if character.isalpha()
    ]
    [sentence] = tokenize(tokenizer, [text], with_columns=True)
    for column, word in enumerate(sentence.columns[FIRST_WORD:], start=FIRST_WORD):
        assert sentence.columns_of(word) == range(column, column + 1)
    for start in range(len(text)):
        tokens = sentence.tokens_of((start, start + 1))
        assert 0 <= tokens.start < tokens.stop <= len(sentence.ids)
