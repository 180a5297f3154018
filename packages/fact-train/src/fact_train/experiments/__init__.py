"""Experiments: a TOML file of systems, trained where they are missing and compared in one table."""

from pathlib import Path

from fact_train.experiments.collecting import collect
from fact_train.experiments.definition import Experiment, read_experiment
from fact_train.experiments.overrides import Options
from fact_train.experiments.plan import Plan, make_plan
from fact_train.experiments.report import Report, report_table, write_report
from fact_train.experiments.running import fetch_needs, outline, outline_text, train_missing

__all__ = [
    "Experiment",
    "Options",
    "Plan",
    "Report",
    "collect",
    "fetch_needs",
    "make_plan",
    "outline",
    "outline_text",
    "read_experiment",
    "report_table",
    "run_experiment",
    "train_missing",
    "write_report",
]


def run_experiment(
    path: str | Path, options: Options | None = None, library: str | Path | None = None
) -> Report:
    """Read an experiment, train what it lacks, and write its table and pages."""
    plan = make_plan(read_experiment(path, library), options)
    report = collect(plan, train_missing(plan))
    write_report(report, plan.results)
    return report
