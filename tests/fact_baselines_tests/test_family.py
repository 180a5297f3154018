from dataclasses import replace as changed

import pytest
import torch
from msgspec.structs import replace

from fact_baselines import inference
from fact_baselines.config import SpanConfig
from fact_baselines.examples import UNKNOWN, WordTag
from fact_baselines.family import SpanFamily
from fact_eval.problems import FactError
from fact_eval.records import Attitude, Mention, Record
from fact_train.harness.family import Refused, Task
from fact_train.harness.step import GraphedStep, TrainingStep
from factbank_db import project
from tests.fact_baselines_tests.support import (
    CHAINS,
    TASK,
    build,
    placed,
    predict,
    record,
    summary,
    train,
)

HEADS = ["regression", "classifier", "polarity", "tagger", "pair"]


def authors(records):
    return [replace(r, attitudes=tuple(a for a in r.attitudes if not a.source)) for r in records]


@pytest.fixture(scope="module")
def pair(tiny_encoder):
    return train(build(tiny_encoder, head_rate=4.0), [(TASK, CHAINS)], 150)


def test_pair_learns_chains_siblings_unplaced_sources_and_mentions_of_several_words(pair):
    predicted = predict(pair, [Record(r.id, r.text) for r in CHAINS])
    assert [placed(r) for r in predicted] == [placed(r) for r in CHAINS]
    assert {(r.projection, r.exhaustive) for r in predicted} == {("chains", True)}
    assert all(0.5 < a.confidence <= 1 for r in predicted for a in r.attitudes)


def test_what_was_learnt_on_tokenized_text_holds_on_typed_text(pair):
    [typed] = predict(pair, [Record("1", "“The U.S. fears a strike,” she said.")])
    assert summary(typed) == summary(CHAINS[2])


def test_a_sentence_gets_the_same_prediction_alone_as_in_a_batch(pair, monkeypatch):
    together = predict(pair, CHAINS)
    monkeypatch.setattr(inference, "PAIRS_AT_ONCE", 1)
    alone = predict(pair, CHAINS, batch_size=1)
    assert [placed(r) for r in alone] == [placed(r) for r in together]
    confidences = [[a.confidence for r in run for a in r.attitudes] for run in (alone, together)]
    assert sorted(confidences[0]) == pytest.approx(sorted(confidences[1]), abs=2e-4)


def test_gold_heads_are_labelled_and_no_other_target_is_found(pair):
    given = Record("1", CHAINS[0].text, (Attitude((), Mention("close")),), extra={"genre": "law"})
    [predicted] = predict(pair, [given], gold_heads=True)
    assert summary(predicted) == {"close": "UU", "clerk>close": "UU", "clerk>judge>close": "PR-"}
    assert not predicted.exhaustive
    assert predicted.extra == {"genre": "law", "gold_heads": True}
    assert predict(pair, [predicted])[0].extra == {"genre": "law"}


def test_a_lower_threshold_finds_more_and_chains_stay_whole(pair, monkeypatch):
    monkeypatch.setattr(pair, "threshold", 1e-9)
    [loose] = predict(pair, CHAINS[:1])
    found = {(a.source, a.target) for a in loose.attitudes}
    assert len(found) > 3 * len(CHAINS[0].attitudes)
    assert all((source[:-1], target) in found for source, target in found)


@pytest.mark.parametrize("text", ["", " \n", "\u200b", "<pad> </s> <mask>", "北京 🙂", "-" * 400])
def test_odd_text_gives_a_record(pair, text):
    [predicted] = predict(pair, [Record("1", text)])
    assert all(text[a.target.start : a.target.end] == a.target.text for a in predicted.attitudes)
    assert predicted.text == text


def test_only_the_sentence_at_fault_is_refused(pair):
    absent = Record("absent", "Rain fell.", (Attitude((), Mention("rose")),))
    long, lost, good = predict(
        pair, [Record("long", "a " * 600), absent, CHAINS[0]], gold_heads=True
    )
    assert isinstance(long, Refused) and "Sentence long has 602 subword tokens" in str(long)
    assert isinstance(lost, Refused) and "'rose' is not among its words" in str(lost)
    assert placed(good) == placed(CHAINS[0])


def test_a_saved_model_predicts_as_before(pair, tmp_path):
    pair.save(tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}
    assert predict(SpanFamily.load(tmp_path, pair.config, [TASK]), CHAINS) == predict(pair, CHAINS)


def test_a_loaded_model_can_be_saved_again(pair, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()
    pair.save(first)
    SpanFamily.load(first, pair.config, [TASK]).save(second)
    assert predict(SpanFamily.load(second, pair.config, [TASK]), CHAINS) == predict(pair, CHAINS)


@pytest.mark.parametrize("content", [b"cut", b"{}", None])
@pytest.mark.parametrize(
    "name", ["heads.safetensors", "model.safetensors", "config.json", "tokenizer.json"]
)
def test_a_damaged_or_missing_file_is_reported(pair, tmp_path, name, content):
    pair.save(tmp_path)
    (tmp_path / name).unlink()
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(FactError, match=r"Copy the run again|cannot be loaded"):
        SpanFamily.load(tmp_path, pair.config, [TASK])


@pytest.mark.parametrize("head", ["regression", "classifier", "tagger"])
def test_author_heads_learn_the_authors_labels(tiny_encoder, head):
    predicted = predict(train(build(tiny_encoder, head=head), [(TASK, CHAINS)], 60), CHAINS)
    assert [placed(r) for r in predicted] == [placed(r) for r in authors(CHAINS)]
    assert {(r.projection, r.exhaustive) for r in predicted} == {("author", head == "tagger")}


def test_the_polarity_head_writes_signs_and_says_so(tiny_encoder):
    family = train(build(tiny_encoder, head="polarity", loss="focal"), [(TASK, CHAINS)], 40)
    likely, negated = predict(family, [CHAINS[3], CHAINS[5]])
    assert [a.label for a in (*likely.attitudes, *negated.attitudes)] == ["CT+", "UU", "CT-"]
    assert likely.extra == {"gold_heads": True, "polarity_only": True}


@pytest.mark.parametrize(("sharing", "expected"), [("mtl", [1, -1]), ("shared", [0, 0])])
def test_corpora_that_disagree_get_their_own_answers_only_under_mtl(
    tiny_encoder, sharing, expected
):
    data = [
        (Task(name, "author"), [record("Rain fell.", ("fell", score))])
        for name, score in [("one.v1", 1.0), ("other", -1.0)]
    ]
    config = SpanConfig(model=str(tiny_encoder), head="regression", sharing=sharing, head_rate=0.1)
    family = train(SpanFamily.build(config, *zip(*data, strict=True)), data, 40)
    scores = [predict(family, records, task)[0].attitudes[0].score for task, records in data]
    assert scores == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("sharing", ["mtl", "shared"])
def test_pair_learns_sources_and_the_author_from_separate_projections(tiny_encoder, sharing):
    names = ["source-target", "author-triplets"]
    data = [(Task("news", name), [project(r, name) for r in CHAINS[:2]]) for name in names]
    config = SpanConfig(model=str(tiny_encoder), sharing=sharing, head_rate=4.0)
    family = train(SpanFamily.build(config, *zip(*data, strict=True)), data, 100)
    [sources], [author] = (predict(family, CHAINS[:1], task) for task, _ in data)
    assert summary(sources) == {"clerk>doubts": "CT+", "clerk>close": "UU", "judge>close": "PR-"}
    assert summary(author) == {"said": "CT+", "doubts": "UU", "close": "UU"}
    assert (sources.projection, author.projection) == ("source-target", "author")


def test_each_projection_teaches_only_what_it_knows(tiny_encoder):
    family = build(tiny_encoder)

    def taught(projection, exhaustive=True):
        gold = project(replace(CHAINS[0], exhaustive=exhaustive), projection)
        batch = family.collate([family.encode(gold, changed(TASK, projection=projection))], False)
        denied = {
            tag.name
            for tag in (WordTag.EVENT, WordTag.SOURCE)
            if (batch["tags"][:, tag] == 0).any()
        }
        return denied | {name for name in ("links", "parents") if (batch[name] != UNKNOWN).any()}

    family.config = changed(family.config, sharing="shared")
    assert taught("chains") == {"EVENT", "SOURCE", "links", "parents"}
    assert taught("source-target") == {"SOURCE", "links"}
    assert taught("author") == {"EVENT"}
    assert taught("author", exhaustive=False) == set()


def test_a_head_that_never_saw_o_is_not_asked_to_find_targets(tiny_encoder):
    task = Task("cb", "author", exhaustive=False)
    family = build(tiny_encoder, task=task, head="tagger")
    assert family.needs_gold_heads
    with pytest.raises(FactError, match="--gold-heads"):
        predict(family, CHAINS, task)


@pytest.mark.parametrize("head", HEADS)
def test_fixed_shapes_change_neither_loss_nor_gradients(tiny_encoder, head):
    family = build(tiny_encoder, head=head)
    examples = [e for r in CHAINS if (e := family.encode(r, TASK))]
    trained = [p for p in family.network.eval().parameters() if p.requires_grad]
    losses = [family.loss(family.collate(examples, fixed)) for fixed in (False, True)]
    torch.testing.assert_close(*losses)
    # This fails on a weight that the loss does not use, too.
    torch.testing.assert_close(*(torch.autograd.grad(loss, trained) for loss in losses))


@pytest.mark.parametrize("head", HEADS)
def test_the_loss_never_reads_a_value_on_the_host(tiny_encoder, head):
    family = build(
        tiny_encoder, head=head, loss="cross-entropy" if head == "regression" else "focal"
    )
    batch = family.collate([e for r in CHAINS if (e := family.encode(r, TASK))], True)
    family.network.train().to("meta")  # tensors with shapes and no values
    family.loss({name: tensor.to("meta") for name, tensor in batch.items()}).backward()
    assert family.network.pooling.score.weight.grad.is_meta


@pytest.mark.parametrize("head", HEADS)
def test_bf16_trains_and_predicts(tiny_encoder, head):
    family = build(tiny_encoder, head=head)
    family.network.eval()
    batch = family.collate([e for r in CHAINS if (e := family.encode(r, TASK))], False)
    with torch.autocast("cpu", torch.bfloat16):
        loss = family.loss(batch)
    loss.backward()
    assert loss.item() == pytest.approx(family.loss(batch).item(), rel=0.02)
    family.network.bfloat16()
    [predicted] = predict(family, CHAINS[:1], gold_heads=True)
    assert {a.target.text for a in predicted.attitudes} == {"said", "doubts", "close"}


def test_a_batch_without_targets_teaches_o(tiny_encoder):
    family = build(tiny_encoder)
    assert 0 < family.loss(family.collate([family.encode(CHAINS[-1], TASK)], False)) < 10
    assert build(tiny_encoder, head="classifier").encode(CHAINS[-1], TASK) is None


def test_the_ceiling_is_gold_but_for_parts_of_words(tiny_encoder):
    family = build(tiny_encoder)
    assert [placed(family.ceiling(r, TASK)) for r in CHAINS] == [placed(r) for r in CHAINS]
    inside = record("It reopened.", ("open", "CT+"))
    assert summary(family.ceiling(inside, TASK)) == {"reopened": "CT+"}


@pytest.mark.parametrize(
    ("text", "learnt", "reported"),
    [
        ("It isn't.", "is", "is"),
        ("It isn't.", "isn", "is"),
        ("It isn’t.", "isn", "is"),
        ("It is n't .", "is", "is"),
        ("IT ISN'T.", "ISN", "IS"),
        ("They don't.", "don", "do"),
        ("We can't.", "ca", "ca"),
        ("We won’t.", "won", "wo"),
        ("We won.", "won", "won"),
        ("It isn't.", "isn't", "isn't"),
    ],
)
def test_a_negated_verb_is_reported_without_its_negation(tiny_encoder, text, learnt, reported):
    best = build(tiny_encoder).ceiling(record(text, (learnt, "CT-")), TASK)
    assert summary(best) == {reported: "CT-"}


def test_a_model_that_learnt_isn_predicts_is(tiny_encoder):
    gold = [record("There isn't a mill.", ("isn", "CT-"))]
    family = train(build(tiny_encoder, gold, head="tagger"), [(TASK, gold)], 30)
    [attitude] = predict(family, gold)[0].attitudes
    assert attitude.target == Mention("is", 6, 8)


def test_punctuation_is_a_mention_only_where_the_training_data_has_it(tiny_encoder, tmp_path):
    text = 'Yes, 5% said "it rose" - why?'

    def punctuation_found(family):
        family.threshold = 1e-9
        [predicted] = predict(family, [Record("1", text)])
        targets = {a.target.text for a in predicted.attitudes}
        sources = {source.text for a in predicted.attitudes for source in a.source}
        assert "rose" in targets and "it" in sources
        return targets & set(',%"-?'), sources & set(',%"-?')

    assert punctuation_found(build(tiny_encoder)) == (set(), set())
    family = build(tiny_encoder, [record(text, ("?", "UU"), ("%>rose", "CT+"))])
    assert punctuation_found(family) == ({"?"}, {"%"})
    family.save(tmp_path)
    assert punctuation_found(SpanFamily.load(tmp_path, family.config, [TASK])) == ({"?"}, {"%"})
    (tmp_path / "punctuation.json").unlink()  # Version 0.1 did not write this file.
    assert punctuation_found(SpanFamily.load(tmp_path, family.config, [TASK])) == (set(), set())


def test_a_mention_may_start_with_punctuation(tiny_encoder):
    gold = record("It's late.", ("'s", "CT+"))
    assert summary(build(tiny_encoder).ceiling(gold, TASK)) == {"'s": "CT+"}


def test_lds_weighs_each_example_by_its_own_corpus(tiny_encoder):
    records = [record("Rain fell.", ("fell", score)) for score in (3.0, 3.0, 3.0, -3.0)]
    family = build(tiny_encoder, records, head="regression", lds="inverse")
    batch = family.collate([family.encode(r, TASK) for r in records], False)
    assert batch["weights"].tolist() == pytest.approx([2 / 3, 2 / 3, 2 / 3, 2])


def test_lower_layers_learn_more_slowly_and_heads_faster(tiny_encoder):
    network = build(tiny_encoder, layer_decay=0.5, head_rate=7.0).network
    model = network.encoder.model
    modules = [model.embeddings.LayerNorm, *model.encoder.layer, network.pairs]
    assert [next(module.parameters()).rate_scale for module in modules] == [0.25, 0.5, 1, 7]
    assert not model.embeddings.word_embeddings.weight.requires_grad


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"head": "pair", "lds": "sqrt"}, "Use --head regression"),
        ({"head": "regression", "loss": "focal"}, "use --lds"),
        ({"head": "tagger", "task": Task("news", "source-target")}, "Use --head pair"),
    ],
)
def test_settings_that_cannot_work_together_are_refused(tiny_encoder, settings, message):
    with pytest.raises(FactError, match=message):
        build(tiny_encoder, **settings)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("head", ["regression", "pair"])
def test_a_captured_step_trains_as_the_eager_one_does(tiny_encoder, head):
    def losses(wrap):
        family = build(tiny_encoder, head=head)
        family.network.cuda().eval()
        batch = family.collate([e for r in CHAINS if (e := family.encode(r, TASK))], True)
        step = wrap(TrainingStep(family, family.config, torch.float32))
        return [step([{n: t.cuda() for n, t in batch.items()}]).item() for _ in range(5)]

    assert losses(GraphedStep) == pytest.approx(losses(lambda step: step), rel=1e-3)
