"""Training what a plan lacks. A run that fails is noted, and the others go on."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fact_eval import FactError
from fact_train.experiments.plan import Plan, Row
from fact_train.experiments.predictions import check_combiner, predictions_file
from fact_train.experiments.search import search_of
from fact_train.experiments.trainings import Training
from factbank_db import OPEN_CORPORA, fetch_corpus

log = logging.getLogger(__name__)

#: Why each training that failed did so.
Failures = dict[Training, str]


def train_missing(plan: Plan, share: tuple[int, int] | None = None) -> Failures:
    """Train every run that has not finished, or only those of share `(number, count)`.

    A share also makes its runs' predictions, so that collecting them loads no model. A search
    goes on in whichever share finishes the last of its candidates.
    """
    for row in plan.runnable:
        if row.system.combiner and not share:
            check_combiner(row.system.combiner)  # now, and not after hours of training
    trainings = plan.share(*share) if share else plan.trainings
    failures: Failures = {}
    _train_each(trainings, plan, failures)
    for row in plan.runnable:
        if row.system.greedy:
            _finish_search(row, plan, failures)
    if share:
        _predict_ahead(trainings, plan, failures)
    return failures


def reason_of(error: Exception) -> str:
    """One line on a failure. One that is no fault of the input is logged with its traceback."""
    if isinstance(error, FactError | OSError):
        return str(error)
    log.error("an unexpected failure:", exc_info=error)
    return f"{type(error).__name__}: {error}".partition("\n")[0]


def _train_each(trainings: Sequence[Training], plan: Plan, failures: Failures) -> None:
    for number, training in enumerate(trainings, 1):
        names = ", ".join(plan.users(training)) or "search"
        place = f"run {number} of {len(trainings)} ({names}, seed {training.config.seed})"
        log.info("%s: %s, %s", place, training.state, training.folder.name)
        if training.finished:
            continue
        try:
            training.train()
        except Exception as error:
            failures[training] = reason_of(error)
            log.error("%s failed: %s", place, failures[training])


def _finish_search(row: Row, plan: Plan, failures: Failures) -> None:
    try:
        while (search := search_of(row, plan.shelf)).steps and search.waiting:
            if failures.keys() & set(search.waiting):
                return
            _train_each(search.waiting, plan, failures)
    except FactError as error:
        log.error("the search %s cannot go on: %s", row.system.name, error)


def _predict_ahead(trainings: Sequence[Training], plan: Plan, failures: Failures) -> None:
    wanted = (
        (training, model.system, test)
        for row in plan.runnable
        if not row.system.hidden
        for model in row.models
        for training in model.trainings
        for test in row.tests
    )
    for training, system, test in wanted:
        if training in trainings and training.finished:
            try:
                predictions_file(training, system, test, plan)
            except Exception as error:
                failures[training] = reason_of(error)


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
