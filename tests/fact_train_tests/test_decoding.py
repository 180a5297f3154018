"""Grounded and free decoding, on random weights and on a model that knows its sentences."""

import json
import random

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from fact_eval import score
from fact_eval.formats import FORMATS, get_format
from fact_eval.labels import score_of_label
from fact_eval.problems import FactError
from fact_eval.records import Record
from fact_train import GenerativeConfig, Predictor
from fact_train.generative.family import GenerativeFamily
from fact_train.generative.prompts import model_text
from fact_train.harness.family import PredictOptions, Refused, Task
from fact_train.modeling.int8 import has_fast_int8, quantize_layers
from factbank_db import project
from tests.tiny import tiny_t5
from tests.toy import TOY, labelled

PIECES = [
    *[
        "he",
        "he",
        "said",
        "true",
        "none",
        "GEN",
        "2",
        ",",
        "|",
        '"',
        "(",
        ")",
        ";",
        "[",
        "]",
        "=",
        "“",
        "`",
        "\\",
        "</s>",
        "Muñoz",
        "北京",
        "上海",
        "😀",
    ]
]
PIECES += ["e\u0301", "\u200b", "\x00", "ｔｒｕｅ", "\n", "\u00a0", "א"]
PHRASES_AND_GAPS = labelled("p", "Wu said it may take off", "Wu > take off PR+", "Wu said UU")
SETTINGS = [
    *((name, "author") for name in FORMATS),
    *((name, "source-target") for name in ("chain", "tuple", "attribute-value-polarity")),
    ("chain", "chains"),
    ("attribute-value", "opinion"),
]


def untrained(model, name, projection, seed=0):
    task = Task("toy", projection)
    config = GenerativeConfig(model=str(model), format=name, max_tokens=96)
    family = GenerativeFamily.build(config, [task], [[PHRASES_AND_GAPS]])
    torch.manual_seed(seed)
    torch.nn.init.normal_(family.network.lm_head.weight, std=0.3)
    return family, task


def predict(family, records, task, **options):
    with torch.inference_mode():
        return family.predict(records, task, PredictOptions(**options))


@pytest.mark.parametrize(("name", "projection"), SETTINGS)
def test_random_weights_write_only_spans_of_any_sentence(tiny_t5_model, name, projection):
    rng, found = random.Random(0), 0
    for seed in range(4):
        family, task = untrained(tiny_t5_model, name, projection, seed)
        texts = [
            "".join(rng.choice(PIECES) + rng.choice(["", " ", " "]) for _ in range(n % 9))
            for n in range(18)
        ]
        for record in predict(family, [Record("r", text) for text in texts], task):
            parsed = get_format(name).parse(record.output, record.text, projection)
            assert (parsed.malformed, len(parsed.attitudes)) == ((), len(record.attitudes))
            views = {(attitude.source, attitude.target) for attitude in record.attitudes}
            assert len(views) == len(record.attitudes)
            for attitude in record.attitudes:
                found += 1
                assert 0 <= attitude.confidence <= 1
                for mention in (attitude.target, *attitude.source):
                    assert any(map(str.isalnum, mention.text))
                    placed = mention.start is not None
                    assert placed or mention.text in ("GEN", "DUMMY")
                    assert not placed or record.text[mention.start : mention.end] == mention.text
    assert found > 10


@pytest.mark.parametrize("name", ["chain", "tuple", "attribute-value-polarity"])
def test_expected_score_equals_that_of_transformers_label_probabilities(tiny_t5_model, name):
    family, task = untrained(tiny_t5_model, name, "author")
    candidates = {}
    for label in ("CT+", "PR+", "UU", "PR-", "CT-"):
        record = project(labelled("1", "Okafor sold the yard.", f"sold {label}"), "author")
        candidates[label] = family.encode(record, task)
    expected = 0.0
    for label, example in candidates.items():
        ids = example.outputs
        logits = family.network(
            input_ids=torch.tensor([example.inputs]), decoder_input_ids=torch.tensor([ids])
        ).logits[0]
        probability = 1.0
        for at in range(1, len(ids)):
            rivals = [c.outputs for c in candidates.values() if c.outputs[:at] == ids[:at]]
            allowed = sorted({rival[at] for rival in rivals})
            probability *= logits[at - 1, allowed].softmax(0)[allowed.index(ids[at])].item()
        expected += probability * score_of_label(label)
    (predicted,) = predict(family, [record], task, gold_heads=True)
    assert predicted.attitudes[0].score == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("decoding", ["grounded", "free"])
def test_batch_one_equals_batch_thirty_two(memorized_run, decoding):
    words = " ".join(record.text for record in TOY).split()
    rng = random.Random(0)
    texts = [" ".join(rng.choices(words, k=rng.randint(1, 14))) for _ in range(40)]
    predictor = Predictor.load(memorized_run, precision="fp32")
    alone, together = (predictor.predict(texts, decoding=decoding, batch_size=n) for n in (1, 32))
    assert [record.output for record in alone] == [record.output for record in together]


def test_the_saved_weights_write_the_same_in_plain_transformers(memorized_run):
    model = AutoModelForSeq2SeqLM.from_pretrained(memorized_run / "model")
    tokenizer = AutoTokenizer.from_pretrained(memorized_run / "model")
    for ours in Predictor.load(memorized_run, precision="fp32").predict(TOY, decoding="free"):
        inputs = tokenizer(f"factuality: {ours.text}", return_tensors="pt")
        (ids,) = model.generate(**inputs, max_new_tokens=80)
        assert tokenizer.decode(ids, skip_special_tokens=True) == ours.output


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
def test_every_precision_recalls_the_sentences(memorized_run, precision):
    predicted = Predictor.load(memorized_run, precision=precision).predict(TOY)
    assert score(TOY, predicted)["full"]["f1"] == 1


@pytest.mark.skipif(not has_fast_int8(), reason="this CPU has no fast int8")
def test_a_model_that_is_wide_enough_for_int8_scores_as_it_does_in_floats(tmp_path):
    torch.manual_seed(0)
    model = tiny_t5(tmp_path / "model", d_model=256, d_ff=256, d_kv=64, num_heads=4)
    family, task = untrained(model, "chain", "author")
    torch.nn.init.normal_(family.network.lm_head.weight, std=0.05)
    records = [project(labelled("1", "Okafor sold the yard.", "sold CT+"), "author")] * 80
    (in_floats,) = predict(family, records, task, gold_heads=True)[0].attitudes
    quantize_layers(family.network)
    (in_int8,) = predict(family, records, task, gold_heads=True)[0].attitudes
    assert family.t5.cache_dtype == torch.float16
    assert 0 < abs(in_int8.score - in_floats.score) < 0.05


def test_gold_heads_give_a_pearson_and_an_mae(memorized_run):
    scores = score(TOY, Predictor.load(memorized_run).predict(TOY, gold_heads=True))
    assert scores["pearson"] > 0.95 and scores["mae"] < 0.3


def test_other_fields_pass_through_and_old_notes_do_not(memorized_run):
    extra = {"year": 1999, "truncated": True}
    record = Record("x", "Ana sold the mill.", (), "d", output="none", format="chain", extra=extra)
    (predicted,) = Predictor.load(memorized_run).predict([record])
    assert (predicted.id, predicted.document, predicted.extra) == ("x", "d", {"year": 1999})


def test_a_sentence_past_the_limit_is_refused_by_name(memorized_run):
    with pytest.raises(Refused, match=r"sentence long needs .* limit is 512"):
        Predictor.load(memorized_run).predict([Record("long", "the yard " * 400)])


def test_an_output_that_reaches_the_limit_says_so(memorized_run):
    predictor = Predictor.load(memorized_run)
    predictor.family.config = GenerativeConfig(max_tokens=12)
    (predicted,) = predictor.predict("The clerk said the judge doubts it will close")
    assert predicted.extra["truncated"] is True and 0 < len(predicted.attitudes) < 6


def test_an_unknown_task_lists_the_runs_own(memorized_run):
    with pytest.raises(FactError, match="toy:chains"):
        Predictor.load(memorized_run).predict("Rain fell.", task="uw")


@pytest.mark.parametrize("tied", [False, True])
def test_the_saved_config_says_whether_the_output_layer_is_tied(tmp_path, tied):
    model = tiny_t5(tmp_path / "model", tie_word_embeddings=tied)
    family, _ = untrained(model, "chain", "chains")
    family.save(tmp_path / "saved")
    config = json.loads((tmp_path / "saved" / "config.json").read_text(encoding="utf-8"))
    assert config["tie_word_embeddings"] is tied


def test_tokenized_text_reads_as_it_was_written():
    assert (
        model_text("`` Wu 's yard ( $ 5 ) did n't sell . ''") == "\" Wu's yard ($5) didn't sell. \""
    )


def test_a_listed_fragment_is_a_false_positive_without_its_output():
    predicted = Record("1", TOY[0].text, TOY[0].attitudes, extra={"malformed": ["(sold, tr"]})
    assert score(TOY[:1], [predicted])["full"]["precision"] == 0.5
