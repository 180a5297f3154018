"""Training what a plan lacks. A run that fails is noted, and the others go on."""

import logging
from collections.abc import Sequence

from fact_eval import FactError
from fact_train.experiments.plan import Plan, Row
from fact_train.experiments.predictions import check_combiner, predictions_file
from fact_train.experiments.search import search_of
from fact_train.experiments.trainings import Training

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
