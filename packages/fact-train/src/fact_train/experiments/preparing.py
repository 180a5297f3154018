"""Before a run: what it will train and still needs, and fetching that for nodes with no network."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from fact_eval import FactError
from fact_train.experiments.plan import Plan
from fact_train.experiments.predictions import check_combiner
from factbank_db import OPEN_CORPORA, fetch_corpus

log = logging.getLogger(__name__)


def outline(plan: Plan) -> dict[str, Any]:
    """The runs with their states, the searches, the skipped systems and the data still needed."""
    return {
        "runs": [
            {
                "systems": plan.users(training),
                "seed": training.config.seed,
                "state": training.state,
                "folder": str(training.folder),
            }
            for training in plan.trainings
        ],
        "searches": [row.system.name for row in plan.runnable if row.system.greedy],
        "skipped": {name: row.skipped for name, row in plan.rows.items() if row.skipped},
        "data_needed": dict(plan.corpora.missing),
    }


def outline_text(plan: Plan) -> str:
    """`outline`, to read."""
    parts = outline(plan)
    runs = [(", ".join(run["systems"]), run) for run in parts["runs"]]
    width = max((len(names) for names, _ in runs), default=0)
    remaining = sum(run["state"] != "finished" for _, run in runs)
    lines = [plan.experiment.title, f"Runs: {len(runs)}, of which {remaining} to train."]
    lines += [
        f"  {names:<{width}}  seed {run['seed']:<3} {run['state']:<8}  {run['folder']}"
        for names, run in runs
    ]
    lines += [f"The search {name} may add runs, as dev decides." for name in parts["searches"]]
    for heading, key in (("Skipped:", "skipped"), ("Data still needed:", "data_needed")):
        entries = [f"  {name}: {text}" for name, text in parts[key].items()]
        lines += [heading, *entries] if entries else []
    return "\n".join(lines)


@dataclass(frozen=True)
class Need:
    """A corpus, a model or a tool. `problem` says how to obtain one that is not ready."""

    kind: str
    name: str
    problem: str | None = None

    def __str__(self) -> str:
        return f"{self.kind} {self.name}: {self.problem or 'ready'}"


def fetch_needs(plan: Plan) -> list[Need]:
    """Fetch the open corpora into the store and the weights into the cache, and check spaCy's."""
    needs = [_fetch(name, how, plan) for name, how in plan.corpora.missing.items()]
    systems = plan.experiment.systems.values()
    models = [s.config().model for s in systems if s.family and not s.settings.get("init")]
    needs += [_tried("model", m, partial(_cache_model, m)) for m in dict.fromkeys(models)]
    combiners = dict.fromkeys(system.combiner for system in systems if system.combiner)
    return needs + [_tried("combiner", name, partial(check_combiner, name)) for name in combiners]


def _fetch(corpus: str, how_to_obtain: str, plan: Plan) -> Need:
    if corpus not in OPEN_CORPORA:
        return Need("corpus", corpus, how_to_obtain)
    source = OPEN_CORPORA[corpus]
    log.info("%s: licence: %s; cite %s", source.title, source.licence, source.citation)
    return _tried("corpus", corpus, partial(fetch_corpus, corpus, plan.options.db))


def _tried(kind: str, name: str, obtain: Callable[[], object]) -> Need:
    log.info("preparing the %s %s", kind, name)
    try:
        obtain()
    except FactError as error:
        return Need(kind, name, str(error))
    return Need(kind, name)


def _cache_model(name: str) -> None:
    """Loading a model caches the very files that training will ask for, and no others."""
    from transformers import AutoModel

    from fact_train.modeling.pretrained import load_pretrained, load_tokenizer

    load_tokenizer(name)
    load_pretrained(AutoModel.from_pretrained, name)
