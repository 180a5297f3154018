"""A few labelled sentences that a tiny model can learn by heart in seconds."""

import signal
from contextlib import contextmanager

import pytest

from fact_eval import write_records
from fact_eval.mentions import occurrences
from fact_eval.records import Attitude, Mention, Record, mention_at


def _mention(text, name):
    word, _, number = name.partition("#")
    if word in ("GEN", "DUMMY"):
        return Mention(word)
    return mention_at(text, *occurrences(word, text)[int(number or 1) - 1])


def labelled(id, text, *rows):
    """A record from rows such as `clerk > judge > close PR-`: sources, target, label."""
    attitudes = []
    for row in rows:
        names, _, label = row.rpartition(" ")
        *source, target = (_mention(text, name) for name in names.split(" > "))
        attitudes.append(Attitude(tuple(source), target, label))
    return Record(id, text, tuple(attitudes))


TOY = [
    labelled("1", "Okafor sold the yard.", "sold CT+"),
    labelled("2", "Wu said prices will rise.", "said CT+", "rise UU", "Wu > rise CT+"),
    labelled(
        "3",
        "The clerk said the judge doubts it will close.",
        "said CT+",
        "doubts UU",
        "clerk > doubts CT+",
        "close UU",
        "clerk > close UU",
        "clerk > judge > close PR-",
    ),
    labelled("4", "Ana denied that rain fell.", "denied CT+", "fell UU", "Ana > fell CT-"),
    labelled("5", "The mill may shut.", "shut PR+"),
    labelled("6", '"She has not left."', "left UU", "DUMMY > left CT-"),
    labelled("7", "The yard."),
]


def write_corpus(folder, train=TOY, dev=TOY, test=TOY):
    """A corpus folder. By default every split is `TOY`."""
    folder.mkdir(parents=True, exist_ok=True)
    for split, records in {"train": train, "dev": dev, "test": test}.items():
        if records:
            write_records(records, folder / f"{split}.jsonl")
    return folder


def by_heart(model, *data, **settings):
    """Settings under which a tiny T5 memorizes `TOY`: one epoch of many passes."""
    from fact_train import GenerativeConfig

    usual = {"epochs": 1, "weight": (120.0,) * len(data), "batch_size": 7, "learning_rate": 6e-3}
    fixed = {"precision": "fp32", "device": "cpu", "keep_overlap": True}
    return GenerativeConfig(
        model=str(model), data=tuple(map(str, data)), **(usual | fixed | settings)
    )


@contextmanager
def interrupt_in_epoch(epoch, sent=signal.SIGINT, after_updates=0):
    """Press Ctrl-C, or send another signal, in an epoch of the block's training. It must stop."""
    from fact_train.harness.loop import Loop

    before_update = Loop.on_train_batch_start

    def interrupt(loop, *arguments):
        progress = loop.progress
        if (len(progress.history) + 1, progress.updates_in_epoch) == (epoch, after_updates):
            signal.raise_signal(sent)
        before_update(loop, *arguments)

    expected = KeyboardInterrupt if sent == signal.SIGINT else SystemExit
    with heeding(sent), pytest.MonkeyPatch.context() as patch, pytest.raises(expected) as stop:
        patch.setattr(Loop, "on_train_batch_start", interrupt)
        yield stop


def save_before_every_update(monkeypatch):
    monkeypatch.setattr("fact_train.harness.loop._SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr("fact_train.harness.loop._SHARE_OF_TIME_FOR_SAVING", float("inf"))


@contextmanager
def heeding(sent):
    """Heed a signal even if the tests run in the background, where some signals are ignored."""
    handler = signal.signal(sent, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(sent, handler)
