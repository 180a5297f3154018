"""Learning from a teacher, with tiny real models."""

import pytest
import torch
from msgspec.structs import replace
from safetensors.torch import load_file

from fact_baselines import SpanConfig
from fact_eval import FactError, Record, write_records
from fact_train import Predictor, Task, fit, share_run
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

PLAIN = [Record(r.id, r.text) for r in CHAINS]


@pytest.fixture(scope="module")
def fit_on_chains(tmp_path_factory, tiny_encoder):
    folder = tmp_path_factory.mktemp("taught")
    write_records(CHAINS, folder / "train.jsonl")
    write_records([replace(r, id=f"dev-{r.id}") for r in CHAINS], folder / "dev.jsonl")

    def fit_run(name, passes, **settings):
        config = SpanConfig(
            data=(str(folder),),
            model=str(tiny_encoder),
            epochs=1,
            weight=(passes,),
            batch_size=7,
            learning_rate=2e-3,
            head_rate=2,
            precision="fp32",
            keep_overlap=True,
            **settings,
        )
        return fit(config, tmp_path_factory.mktemp("runs") / name)

    return fit_run


@pytest.fixture(scope="module")
def teacher(fit_on_chains):
    """A run that has learnt most answers, and is not yet sure of them."""
    return str(fit_on_chains("teacher", passes=60).path)


def confidences(records):
    return {(r.id, a.source, a.target, a.label): a.confidence for r in records for a in r.attitudes}


def test_a_student_is_as_sure_as_its_teacher_where_the_labels_alone_make_it_certain(
    teacher, tiny_encoder
):
    loaded = Predictor.load(teacher)
    taught = confidences(predict(loaded.family, PLAIN, loaded.run.tasks[0]))

    def distance_from_teacher(**settings):
        family = train(build(tiny_encoder, head_rate=4.0, **settings), [(TASK, CHAINS)], 150)
        own = confidences(predict(family, PLAIN))
        shared = own.keys() & taught.keys()
        assert len(shared) >= 10
        return sum(abs(own[key] - taught[key]) for key in shared) / len(shared)

    assert distance_from_teacher(teacher=teacher) < distance_from_teacher() / 2


def test_the_labels_win_where_the_teacher_disagrees_with_them(teacher, tiny_encoder):
    relabelled = record(CHAINS[3].text, ("likely", "CT-"), ("Prices>likely", "PR-"))
    student = build(tiny_encoder, [relabelled], head_rate=4.0, teacher=teacher)
    [predicted] = predict(train(student, [(TASK, [relabelled])], 80), [relabelled])
    assert summary(predicted) == summary(relabelled)


def test_a_sentence_without_a_lesson_has_the_ordinary_loss(teacher, tiny_encoder):
    student = build(tiny_encoder, CHAINS[:1], teacher=teacher)
    student.network.eval()
    batch = student.collate([student.encode(r, TASK) for r in CHAINS[1:]], False)
    assert student.loss(batch).item() == pytest.approx(student.network(batch).item())


def test_fixed_shapes_leave_the_loss_alone_and_it_reads_no_value_back(teacher, tiny_encoder):
    student = build(tiny_encoder, teacher=teacher)
    examples = [student.encode(r, TASK) for r in CHAINS]
    student.network.eval()
    loose, fixed = (student.collate(examples, is_fixed) for is_fixed in (False, True))
    assert student.loss(loose).item() == pytest.approx(student.loss(fixed).item(), rel=1e-4)
    student.network.train().to("meta")
    student.loss({name: table.to("meta") for name, table in fixed.items()}).backward()
    assert student.network.to_teacher.weight.grad.is_meta


def test_a_teacher_with_another_tokenizer_has_a_lesson_for_every_sentence(tiny_encoder):
    student = build(tiny_encoder, teacher="en")
    batch = student.collate([student.encode(r, TASK) for r in CHAINS], False)
    assert batch["teacher_states"].any(-1).all()
    assert torch.allclose(batch["teacher_pointer"].sum(-1), torch.tensor(1.0))


def test_a_taught_run_is_an_ordinary_run_that_needs_no_teacher(teacher, fit_on_chains, tmp_path):
    run = fit_on_chains("student", passes=150, teacher=teacher)
    heads = load_file(run.model / "heads.safetensors")
    assert heads.keys() == load_file(f"{teacher}/model/heads.safetensors").keys()
    shared = share_run(run.path, tmp_path / "shared")
    assert teacher not in (shared.path / "run.json").read_text()
    [predicted] = Predictor.load(shared.path).predict([CHAINS[5].text])
    assert placed(predicted) == placed(CHAINS[5])


def test_a_teacher_that_does_not_fit_is_refused(teacher, tiny_encoder, memorized_run):
    with pytest.raises(FactError, match="must be a span run with --head pair"):
        build(tiny_encoder, teacher=str(memorized_run))
    with pytest.raises(FactError, match="--teacher applies to --head pair"):
        build(tiny_encoder, teacher=teacher, head="tagger")
    with pytest.raises(FactError, match="The teacher learnt the projection `chains`"):
        build(tiny_encoder, task=Task("news", "author"), teacher=teacher)
