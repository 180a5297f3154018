"""Run an experiment: a TOML file of systems, which are trained and then compared in one table.

`run_experiment` shows the order of the steps. Each step has a module:

- `definition` reads the file, and `overrides` applies the command's options to it.
- `plan` finds each system's data and runs, in the folder that `run_cache` keeps.
- `running` trains the missing runs, and `search` decides which runs a greedy search adds.
- `collecting` scores and compares the systems, and `report` writes the tables and pages.
"""

from pathlib import Path

from fact_train.experiments.collecting import collect
from fact_train.experiments.definition import Experiment, read_experiment
from fact_train.experiments.overrides import ExperimentOptions
from fact_train.experiments.plan import ExperimentPlan, make_plan
from fact_train.experiments.report import ExperimentReport, report_table, write_report
from fact_train.experiments.running import outline, outline_text, prepare, train_missing

#: A short name for ExperimentOptions.
Options = ExperimentOptions

__all__ = [
    "Experiment",
    "ExperimentOptions",
    "ExperimentPlan",
    "ExperimentReport",
    "Options",
    "collect",
    "make_plan",
    "outline",
    "outline_text",
    "prepare",
    "read_experiment",
    "report_table",
    "run_experiment",
    "train_missing",
    "write_report",
]


def run_experiment(
    path: str | Path, options: ExperimentOptions | None = None, library: str | Path | None = None
) -> ExperimentReport:
    """Read an experiment, train its missing runs, write its table and pages, and return its report.

    `library` is a TOML file whose `[recipes]` and `[quick]` the experiment can build on.
    """
    experiment = read_experiment(path, library)
    plan = make_plan(experiment, options)
    failures = train_missing(plan)
    report = collect(plan, failures)
    write_report(report, plan.results_folder)
    return report
