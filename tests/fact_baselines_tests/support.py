"""Small records written in a compact notation, and a bare training loop."""

import torch

from fact_baselines.config import SpanConfig
from fact_baselines.family import SpanFamily
from fact_eval import bare_mention
from fact_eval.records import Attitude, Mention, Record, mention_at
from fact_train.harness.family import PredictOptions, Task
from fact_train.harness.step import TrainingStep


def mention(text, name):
    """`name` where it first stands in `text`; `name#2` is its second place."""
    if name in ("AUTHOR", "GEN", "DUMMY"):
        return Mention(name)
    name, _, number = name.partition("#")
    start = -1
    for _ in range(int(number or 1)):
        start = text.index(name, start + 1)
    return mention_at(text, start, start + len(name))


def record(text, *attitudes, id="1", **fields):
    """Each attitude is ("source>source>target", label or score) and perhaps a confidence."""
    made = []
    for path, value, *confidence in attitudes:
        *sources, target = (mention(text, name) for name in path.split(">"))
        label, score = (None, value) if isinstance(value, float) else (value, None)
        made.append(Attitude(tuple(sources), target, label, score, None, *confidence))
    return Record(id, text, tuple(made), **fields)


def summary(predicted):
    """A record's attitudes as {"source>target": label}."""
    return {">".join(m.text for m in (*a.source, a.target)): a.label for a in predicted.attitudes}


def placed(predicted):
    """A record's attitudes with their offsets, in no order."""
    return {
        (tuple(map(bare_mention, a.source)), bare_mention(a.target), a.label)
        for a in predicted.attitudes
    }


CHAINS = [
    record(
        "The clerk said the judge doubts that the merger will close.",
        ("said", "CT+"),
        ("doubts", "UU"),
        ("clerk>doubts", "CT+"),
        ("close", "UU"),
        ("clerk>close", "UU"),
        ("clerk>judge>close", "PR-"),
        id="nested",
    ),
    record(
        "Ana and Wu denied that the mill shut.",
        ("denied", "CT+"),
        ("shut", "UU"),
        ("Ana>shut", "CT-"),
        ("Wu>shut", "CT-"),
        id="siblings",
    ),
    record(
        "`` The U.S. fears a strike , '' she said .",
        ("fears", "UU"),
        ("she>fears", "CT+"),
        ("strike", "UU"),
        ("she>strike", "UU"),
        ("she>U.S.>strike", "PR+"),
        ("said", "CT+"),
        id="tokenized",
    ),
    record(
        "Prices will likely rise, and rise again.",
        ("rise", "PR+"),
        ("rise#2", "UU"),
        ("GEN>rise#2", "PR+"),
        id="repeated",
    ),
    record('"Rain fell."', ("fell", "UU"), ("DUMMY>fell", "CT+"), id="quotation"),
    record("He has not sold off the yard.", ("sold off", "CT-"), id="two-words"),
    record("The yard.", id="empty"),
]
TASK = Task("news", "chains")


def build(encoder, records=CHAINS, task=TASK, **settings):
    torch.manual_seed(0)
    return SpanFamily.build(SpanConfig(model=str(encoder), **settings), [task], [records])


def train(family, data, steps):
    """Fit one batch of `data`, a list of (task, records), without dropout."""
    examples = [family.encode(r, task) for task, records in data for r in records]
    batch = family.collate([example for example in examples if example], False)
    step = TrainingStep(family, family.config, torch.float32)
    family.network.eval()
    step.set_rate(1e-3)
    for _ in range(steps):
        step([batch])
    return family


def predict(family, records, task=TASK, **options):
    family.network.eval()
    with torch.inference_mode():
        return family.predict(records, task, PredictOptions(**options))
