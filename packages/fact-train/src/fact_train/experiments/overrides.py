"""Apply the command's options to an experiment. They change its systems, corpora and seeds."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from fact_eval import PROJECTIONS, FactError, unknown_name
from fact_train.experiments.definition import (
    Experiment,
    ExperimentSystem,
    TomlTable,
    field_name,
    setting_names,
    with_field_names,
)
from fact_train.harness.config import differences
from fact_train.harness.data import split_data_name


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


class SettingChange(NamedTuple):
    """A new value for one training setting."""

    #: The name of the system or the family to change. None changes every model with this setting.
    scope: str | None
    setting: str
    value: Any

    def covers(self, system: ExperimentSystem) -> bool:
        """Return whether `system` is a model that lies in the scope of this change."""
        return system.family is not None and self.scope in (None, system.family, system.name)


def with_options(experiment: Experiment, options: ExperimentOptions) -> Experiment:
    """Return the experiment as it will run.

    A system keeps its published figures only on the test split, and only if the options change
    neither it nor a system that it is made from.
    """
    only = options.only
    if options.quick and not only:
        only = _quick_only(experiment.quick) or _quick_only(experiment.library_quick)
    chosen = _choose_systems(experiment.systems, only)
    changes = _setting_changes(experiment, options, chosen)
    new_corpora = _corpus_replacements(experiment, options.corpus)

    systems = {}
    changed_names: set[str] = set()
    for name, written in chosen.items():
        system = _with_corpora(_with_settings(written, changes), new_corpora)
        if _trains_differently(written, system) or changed_names.intersection(system.dependencies):
            changed_names.add(name)
        published = {}
        if name not in changed_names and options.split == "test":
            published = {c: cells for c, cells in system.published.items() if c not in new_corpora}
        systems[name] = structs.replace(system, published=published)

    default_seeds = experiment.seeds[:1] if options.quick else experiment.seeds
    return replace(
        experiment,
        systems=systems,
        seeds=tuple(dict.fromkeys(options.seeds or default_seeds)),
        notes=(*_notes_on_changes(options, new_corpora), *experiment.notes),
    )


def _notes_on_changes(options: ExperimentOptions, new_corpora: Mapping[str, str]) -> list[str]:
    notes = [f"{new} is used in place of {old}." for old, new in new_corpora.items()]
    changes = ["--quick", *options.set] if options.quick else options.set
    if changes:
        notes.append(f"These options changed the experiment's settings: {', '.join(changes)}.")
    return notes


def _choose_systems(
    systems: Mapping[str, ExperimentSystem], only: Sequence[str]
) -> dict[str, ExperimentSystem]:
    """Return the systems that `only` names, and as hidden systems those that they are made from."""
    if not only:
        return dict(systems)
    for name in only:
        if name not in systems:
            raise FactError(f"--only: {unknown_name('system', name, systems)}")
    needed = set(only)
    for system in reversed(list(systems.values())):  # A system depends only on earlier ones.
        if system.name in needed:
            needed.update(system.dependencies)
    return {
        name: structs.replace(system, hidden=name not in only)
        for name, system in systems.items()
        if name in needed
    }


def _setting_changes(
    experiment: Experiment, options: ExperimentOptions, chosen: Mapping[str, ExperimentSystem]
) -> list[SettingChange]:
    """Return the checked changes of `--quick` and then of `--set`. A later change wins."""
    installed_families = sorted(entry_points(group="fact.configs").names)
    own_families = [system.family for system in experiment.systems.values() if system.family]
    scopes = list(dict.fromkeys([*own_families, *installed_families, *experiment.systems]))
    quick_changes = []
    if options.quick:
        # The library serves every experiment, so it may name a family that is not installed.
        shared = _quick_changes(experiment.library_quick)
        quick_changes += [change for change in shared if change.scope in (None, *scopes)]
        quick_changes += _quick_changes(experiment.quick)
    set_changes = [_parse_change(text) for text in options.set]
    for place, changes in (("[quick]", quick_changes), ("--set", set_changes)):
        for change in changes:
            _check_change(change, scopes, chosen.values(), place)
    return [*quick_changes, *set_changes]


def _quick_only(quick: TomlTable) -> list[str]:
    """Return the systems that a `[quick]` table lists under `only`."""
    return [str(name) for name in _unscoped_keys(quick).get("only", [])]


def _quick_changes(quick: TomlTable) -> list[SettingChange]:
    """Return the changes in a `[quick]` table: those for every model, and then the others."""
    general = _unscoped_keys(quick)
    changes = [SettingChange(None, key, value) for key, value in general.items() if key != "only"]
    for scope, table in quick.items():
        if isinstance(table, dict):
            settings = with_field_names(table, f"[quick.{scope}]")
            changes += [SettingChange(scope, key, value) for key, value in settings.items()]
    return changes


def _unscoped_keys(quick: TomlTable) -> TomlTable:
    keys = {key: value for key, value in quick.items() if not isinstance(value, dict)}
    return with_field_names(keys, "[quick]")


def _parse_change(text: str) -> SettingChange:
    """Return the change that one `--set` asks for."""
    name, equals, value_text = text.partition("=")
    if not equals:
        raise FactError(f"--set {text}: There is no value. Write SETTING=VALUE, such as epochs=3.")
    try:
        value = tomllib.loads(f"value = {value_text}")["value"]
    except tomllib.TOMLDecodeError:
        value = value_text.strip()  # A word or a path needs no quotation marks.
    scope, _, setting = name.strip().rpartition(".")
    return SettingChange(scope or None, field_name(setting), value)


def _check_change(
    change: SettingChange, scopes: Sequence[str], systems: Iterable[ExperimentSystem], place: str
) -> None:
    """Raise FactError if the change names an unknown scope, or a setting that its scope lacks."""
    if change.scope is not None and change.scope not in scopes:
        raise FactError(f"{place}: {unknown_name('family or system', change.scope, scopes)}")
    known: list[str] = []
    for system in systems:
        if system.family and change.covers(system):
            known += setting_names(system.family)
    if known and change.setting not in known:
        raise FactError(f"{place}: {unknown_name('setting', change.setting, dict.fromkeys(known))}")


def _with_settings(system: ExperimentSystem, changes: Iterable[SettingChange]) -> ExperimentSystem:
    """Return `system` with each change that covers it and names a setting of its family."""
    if not system.family:
        return system
    settings = dict(system.settings)
    for change in changes:
        if change.covers(system) and change.setting in setting_names(system.family):
            settings[change.setting] = change.value
    return structs.replace(system, settings=settings)


def _corpus_replacements(experiment: Experiment, given: Sequence[str]) -> dict[str, str]:
    """Return the new name of each corpus that `--corpus` or `default_corpus` replaces."""
    used = _corpora_used(experiment.systems.values())
    new_main = experiment.default_corpus
    named_replacements = {}
    for text in given:
        old, new = parse_corpus_option(text)
        if not old:
            new_main = new
        elif old in used:
            named_replacements[old] = new
        else:
            raise FactError(f"--corpus {text}: {unknown_name('corpus', old, used)}")
    main_corpora = experiment.corpus or used[:1]
    replacements = dict.fromkeys(main_corpora, new_main) if new_main else {}
    replacements |= named_replacements
    return {old: new for old, new in replacements.items() if old != new}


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


def _corpora_used(systems: Iterable[ExperimentSystem]) -> list[str]:
    """Return each corpus that a system trains or is tested on, in the order of the file."""
    corpora = []
    for system in systems:
        for name in (*_data_names(system), *system.test):
            corpus, _ = split_data_name(name)
            corpora.append(corpus)
    return list(dict.fromkeys(corpora))


def _data_names(system: ExperimentSystem) -> list[str]:
    data = system.settings.get("data", [])
    return [str(name) for name in data] if isinstance(data, list) else [str(data)]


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
    return bool(differences(asdict(before), after))
