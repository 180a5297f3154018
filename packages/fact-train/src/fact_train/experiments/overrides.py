"""What the command line changes in an experiment: corpora, seeds, settings and systems."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from msgspec.structs import replace as with_fields

from fact_eval import PROJECTIONS, FactError, unknown_name
from fact_train.experiments.definition import Experiment, System, plain_keys, setting_names
from fact_train.harness.config import differences
from fact_train.harness.data import split_data_name

#: A system's name, a family's name or None for all; a setting; its value.
Change = tuple[str | None, str, Any]

# With other values for these, a model is still the paper's.
_INCIDENTAL = ("seed", "precision")


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to run an experiment. Each field is named as the command's option is."""

    #: `NEW`, in place of the experiment's own corpus, or `OLD=NEW`.
    corpus: Sequence[str] = ()
    seeds: Sequence[int] = ()
    #: `[SYSTEM.|FAMILY.]SETTING=VALUE`, with the value as in TOML.
    set: Sequence[str] = ()
    only: Sequence[str] = ()
    test_on: Sequence[str] = ()
    split: str = "test"
    quick: bool = False
    db: str | Path = "facts.db"
    out: str | Path = "runs"


def with_options(experiment: Experiment, options: Options) -> Experiment:
    """The experiment as it will run. A system that differs from the file loses its `published`."""
    quick = list(experiment.quick) if options.quick else []
    only = options.only or next((plain_keys(t)["only"] for t in quick if "only" in t), ())
    systems = _chosen(experiment.systems, only)
    changes = [change for table in quick for change in _table_changes(table)]
    asked = [_parsed_change(text) for text in options.set]
    _check_changes(changes, experiment.systems, systems, "[quick]")
    _check_changes(asked, experiment.systems, systems, "--set")
    corpora = _replacements(experiment, options.corpus)
    changed: dict[str, System] = {}
    faithful: dict[str, bool] = {}
    for name, written in systems.items():
        system = _with_corpora(_with_changes(written, [*changes, *asked]), corpora)
        faithful[name] = _same_model(written, system) and all(
            faithful.get(other, True) for other in system.needs
        )
        stands = faithful[name] and options.split == "test"
        published = {c: cells for c, cells in system.published.items() if c not in corpora}
        changed[name] = with_fields(system, published=published if stands else {})
    seeds = options.seeds or experiment.seeds[: 1 if options.quick else None]
    notes = [f"{new} stands in for {old}." for old, new in corpora.items()]
    if altered := ["--quick"] * options.quick + list(options.set):
        notes.append(f"Changed from the experiment's file: {', '.join(altered)}.")
    return replace(
        experiment,
        systems=changed,
        seeds=tuple(dict.fromkeys(seeds)),
        notes=(*notes, *experiment.notes),
    )


def _chosen(systems: Mapping[str, System], only: Sequence[str]) -> dict[str, System]:
    """The named systems, and hidden, those that they are made from."""
    for name in only:
        if name not in systems:
            raise FactError(f"--only: {unknown_name('system', name, systems)}")
    needed = set(only or systems)
    for system in reversed(list(systems.values())):
        needed.update(system.needs if system.name in needed else ())
    return {
        name: with_fields(system, hidden=name not in only) if only else system
        for name, system in systems.items()
        if name in needed
    }


def _table_changes(table: Mapping[str, Any]) -> Iterator[Change]:
    scoped = {key: value for key, value in table.items() if isinstance(value, dict)}
    general = {key: value for key, value in table.items() if key not in (*scoped, "only")}
    for scope, settings in ((None, general), *scoped.items()):
        yield from ((scope, key, value) for key, value in plain_keys(settings).items())


def _parsed_change(text: str) -> Change:
    place, equals, written = text.partition("=")
    if not equals:
        raise FactError(f"--set {text}: write SETTING=VALUE, such as epochs=3 or span.epochs=3")
    try:
        value = tomllib.loads(f"value = {written}")["value"]
    except tomllib.TOMLDecodeError:
        value = written.strip()  # a word or a path needs no quotation marks
    scope, _, key = place.strip().rpartition(".")
    return scope or None, key.replace("-", "_").lower(), value


def _check_changes(
    changes: Iterable[Change],
    listed: Mapping[str, System],
    chosen: Mapping[str, System],
    place: str,
) -> None:
    families = [system.family for system in listed.values() if system.family]
    scopes = dict.fromkeys([*families, "generative", "span", *listed])
    for scope, key, _ in changes:
        if scope is not None and scope not in scopes:
            raise FactError(f"{place}: {unknown_name('family or system', scope, scopes)}")
        reached = [system for system in chosen.values() if _in_scope(system, scope)]
        names = dict.fromkeys(n for system in reached for n in setting_names(system.family or ""))
        if reached and key not in names:
            raise FactError(f"{place}: {unknown_name('setting', key, names)}")


def _in_scope(system: System, scope: str | None) -> bool:
    return system.family is not None and scope in (None, system.family, system.name)


def _with_changes(system: System, changes: Iterable[Change]) -> System:
    """A setting for all systems reaches those whose family has it. A later change wins."""
    settings = dict(system.settings)
    for scope, key, value in changes:
        if _in_scope(system, scope) and (scope or key in setting_names(system.family or "")):
            settings[key] = value
    return with_fields(system, settings=settings)


def _replacements(experiment: Experiment, given: Sequence[str]) -> dict[str, str]:
    """Each corpus that another takes the place of."""
    named = list(dict.fromkeys(_corpora_of(experiment.systems.values())))
    main = experiment.corpus or named[:1]
    default = experiment.default_corpus
    replacements = dict.fromkeys(main, default) if default else {}
    for text in sorted(given, key=lambda text: "=" in text):
        old, _, new = ("", "", text) if Path(text).is_dir() else text.rpartition("=")
        if old and old not in named:
            raise FactError(f"--corpus {text}: {unknown_name('corpus', old, named)}")
        if not new or (new.rpartition(":")[2] in PROJECTIONS and ":" in new):
            raise FactError(
                f"--corpus {text}: name a corpus alone. Each system has its projection."
            )
        replacements |= dict.fromkeys([old] if old else main, new)
    return {old: new for old, new in replacements.items() if old != new}


def _corpora_of(systems: Iterable[System]) -> Iterator[str]:
    for system in systems:
        yield from (split_data_name(name)[0] for name in (*_data_of(system), *system.test))


def _data_of(system: System) -> list[str]:
    data = system.settings.get("data", [])
    return [str(name) for name in data] if isinstance(data, list) else [str(data)]


def _with_corpora(system: System, replacements: Mapping[str, str]) -> System:
    def renamed(name: str) -> str:
        corpus = split_data_name(name)[0]
        return replacements.get(corpus, corpus) + name.removeprefix(corpus)

    data = {"data": list(map(renamed, _data_of(system)))} if system.family else {}
    task = system.task and renamed(system.task)
    test = tuple(map(renamed, system.test))
    return with_fields(system, settings=system.settings | data, test=test, task=task)


def _same_model(written: System, system: System) -> bool:
    if not system.family:
        return True
    before, after = written.config(), system.config()
    after = replace(after, **{name: getattr(before, name) for name in _INCIDENTAL})
    return not differences(asdict(before), after)
