"""A few labelled sentences that a tiny model can learn by heart in seconds."""

import logging
import signal

import pytest

from fact_eval.files import write_records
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


def interrupt_in_epoch(epoch, sent=signal.SIGINT):
    """Press Ctrl-C, or send SIGTERM, as an epoch ends, before its state is saved."""

    class Interrupter(logging.Handler):
        def emit(self, record):
            if record.getMessage().startswith(f"epoch {epoch}:"):
                logging.getLogger("fact_train").removeHandler(self)
                if sent == signal.SIGINT:  # a background job ignores the signal itself
                    raise KeyboardInterrupt
                signal.raise_signal(sent)

    logging.getLogger("fact_train").addHandler(Interrupter())
    return pytest.raises(KeyboardInterrupt if sent == signal.SIGINT else SystemExit)
