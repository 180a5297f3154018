"""Apply the command's options to an experiment. They change its systems, corpora and seeds."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from fact_eval import PROJECTIONS, FactError, faults_at
from fact_train.experiments.definition import (
    Experiment,
    ExperimentSystem,
    TomlTable,
    as_list,
    check_names,
    with_field_names,
)
from fact_train.harness.config import differences, field_name
from fact_train.harness.data import split_data_name

_Systems = dict[str, ExperimentSystem]


@dataclass(frozen=True, kw_only=True)
class ExperimentOptions:
    """How to run an experiment. Each field is the option of `fact experiment` with that name."""

    #: `NEW` replaces the experiment's main corpus, and `OLD=NEW` replaces the corpus OLD.
    corpus: Sequence[str] = ()
    seeds: Sequence[int] = ()
    #: Each is `[SYSTEM.|FAMILY.]SETTING=VALUE`, with the value written as in TOML.
    set: Sequence[str] = ()
    only: Sequence[str] = ()
    test_on: Sequence[str] = ()
    split: str = "test"
    quick: bool = False
    db: str | Path = "facts.db"
    out: str | Path = "runs"


class _Change(NamedTuple):
    """A new value for one training setting."""

    #: The name of the system or the family to change. If it is empty, every model is changed.
    scope: str
    setting: str
    value: Any


def with_options(experiment: Experiment, options: ExperimentOptions) -> Experiment:
    """Return the experiment as it will run.

    A system keeps its published figures only on the test split, and only if the options change
    neither it nor a system that it is made from.
    """
    systems = _chosen_systems(experiment, options)
    new_corpora = _corpus_replacements(experiment, options.corpus)
    changed_names: set[str] = set()
    for name, system in systems.items():
        system = _with_corpora(system, new_corpora)
        is_made_from_changed = changed_names.intersection(system.dependencies)
        if _trains_differently(experiment.systems[name], system) or is_made_from_changed:
            changed_names.add(name)
        published = {}
        if name not in changed_names and options.split == "test":
            published = {c: cells for c, cells in system.published.items() if c not in new_corpora}
        systems[name] = structs.replace(system, published=published)

    notes = [
        f"The corpus {Path(new).name} is used in place of {Path(old).name}."
        for old, new in new_corpora.items()
        if new != experiment.default_corpus
    ]
    changes = ["--quick", *options.set] if options.quick else options.set
    if changes:
        notes.append(f"These options changed the experiment's settings: {', '.join(changes)}.")
    default_seeds = experiment.seeds[:1] if options.quick else experiment.seeds
    seeds = tuple(dict.fromkeys(options.seeds or default_seeds))
    return structs.replace(
        experiment, systems=systems, seeds=seeds, notes=(*notes, *experiment.notes)
    )


def _chosen_systems(experiment: Experiment, options: ExperimentOptions) -> _Systems:
    """Return the systems that are to run, with the settings of `--quick` and then of `--set`."""
    own_families = [system.family for system in experiment.systems.values() if system.family]
    scopes = [*own_families, *sorted(entry_points(group="fact.configs").names), *experiment.systems]
    only = options.only
    quick_changes = []
    if options.quick:
        with faults_at("[quick]"):
            shared_only, shared_changes = _read_quick(experiment.library_quick)
            own_only, own_changes = _read_quick(experiment.quick)
        only = only or own_only or shared_only
        # The library serves every experiment, so it may name a family that is not installed.
        quick_changes = [change for change in shared_changes if change.scope in ("", *scopes)]
        quick_changes += own_changes
    with faults_at("--only"):
        systems = _with_dependencies(experiment.systems, only) if only else dict(experiment.systems)
    for place, changes in (("[quick]", quick_changes), ("--set", map(_read_change, options.set))):
        with faults_at(place):
            for change in changes:
                if change.scope:
                    check_names("family or system", [change.scope], scopes)
                _apply(change, systems)
    return systems


def _with_dependencies(systems: _Systems, only: Sequence[str]) -> _Systems:
    """Return the systems that `only` names, and as hidden systems those that they are made from."""
    check_names("system", only, systems)
    needed = set(only)
    for system in reversed(systems.values()):  # A system depends only on earlier ones.
        if system.name in needed:
            needed.update(system.dependencies)
    return {
        name: structs.replace(system, hidden=name not in only)
        for name, system in systems.items()
        if name in needed
    }


def _read_quick(quick: TomlTable) -> tuple[list[str], list[_Change]]:
    """Return the `only` of a `[quick]` table, and its changes with those for every model first."""
    scoped = {scope: table for scope, table in quick.items() if isinstance(table, dict)}
    general = with_field_names({key: value for key, value in quick.items() if key not in scoped})
    only = [str(name) for name in general.pop("only", [])]
    changes = []
    for scope, table in [("", general), *scoped.items()]:
        changes += [_Change(scope, key, value) for key, value in with_field_names(table).items()]
    return only, changes


def _read_change(text: str) -> _Change:
    """Return the change that one `--set` asks for."""
    name, equals, value_text = text.partition("=")
    if not equals:
        raise FactError(f"{text} has no value. Write SETTING=VALUE, such as epochs=3.")
    try:
        value = tomllib.loads(f"value = {value_text}")["value"]
    except tomllib.TOMLDecodeError:
        value = value_text.strip()  # A word or a path needs no quotation marks.
    scope, _, setting = name.strip().rpartition(".")
    return _Change(scope, field_name(setting), value)


def _apply(change: _Change, systems: _Systems) -> None:
    """Change each model in the scope that has the setting. Raise FactError if none of them has."""
    known = []
    for name, system in systems.items():
        if change.scope in ("", system.family, name):
            known += system.known_settings
            if change.setting in system.known_settings:
                settings = system.settings | {change.setting: change.value}
                systems[name] = structs.replace(system, settings=settings)
    if known:
        check_names("setting", [change.setting], known)


def _corpus_replacements(experiment: Experiment, given: Sequence[str]) -> dict[str, str]:
    """Return the new name of each corpus that `--corpus` or `default_corpus` replaces."""
    used = []
    for system in experiment.systems.values():
        used += [split_data_name(name)[0] for name in (*_data_names(system), *system.test)]
    named = dict(map(parse_corpus_option, given))
    new_main = named.pop("", experiment.default_corpus)
    with faults_at("--corpus"):
        check_names("corpus", named, used)
    replacements = dict.fromkeys(experiment.corpus or used[:1], new_main) if new_main else {}
    return {old: new for old, new in (replacements | named).items() if old != new}


def parse_corpus_option(text: str) -> tuple[str, str]:
    """Return the OLD and the NEW of `--corpus [OLD=]NEW`. OLD is empty if it is not given."""
    if text and Path(text).is_dir():  # A folder's name may hold an equals sign.
        return "", text
    old, _, new = text.rpartition("=")
    if not new:
        raise FactError(f"--corpus {text}: The new corpus is missing. Write NEW or OLD=NEW.")
    if new.endswith(tuple(f":{projection}" for projection in PROJECTIONS)):
        raise FactError(
            f"--corpus {text}: Each system keeps its own projection. Name the corpus alone."
        )
    return old, new


def _data_names(system: ExperimentSystem) -> list[str]:
    return [str(name) for name in as_list(system.settings.get("data", []))]


def _with_corpora(system: ExperimentSystem, new_corpora: Mapping[str, str]) -> ExperimentSystem:
    """Return `system` with the corpora replaced in its `data`, its `test` and its `task`."""

    def renamed(name: str) -> str:
        corpus, _ = split_data_name(name)
        return new_corpora.get(corpus, corpus) + name.removeprefix(corpus)

    settings = dict(system.settings)
    if system.family:
        settings["data"] = [renamed(name) for name in _data_names(system)]
    test = tuple(renamed(name) for name in system.test)
    task = renamed(system.task) if system.task else None
    return structs.replace(system, settings=settings, test=test, task=task)


def _trains_differently(written: ExperimentSystem, changed: ExperimentSystem) -> bool:
    """Return whether the options changed more of a model than its seed and its precision."""
    if not written.family:
        return False
    before = written.config()
    after = replace(changed.config(), seed=before.seed, precision=before.precision)
    return bool(differences(before, after))
