"""An experiment's TOML file, read and checked: its systems, with their recipes filled in."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from fact_eval import FactError, unknown_name
from fact_train.harness.config import Amount, TrainConfig, make_config, read_toml
from fact_train.harness.family import config_type

Table = dict[str, Any]
Checked = TypeVar("Checked", bound=Struct)

_NAME = re.compile(r"\w[\w+-]*")
_NOTES = ("notes", "published_notes")
_LISTS = ("corpus", "figures", "only", "seeds", "test", *_NOTES)
# These describe one row, so a system does not take them from the system that is its recipe.
_OWN_KEYS = ("label", "hidden", "published", *_NOTES)


class System(Struct, frozen=True, kw_only=True):
    """A row of the table: a model to train, a combiner of other systems, or a greedy search."""

    name: str
    label: str = ""
    hidden: bool = False
    notes: tuple[str, ...] = ()

    family: str | None = None
    settings: Table = field(default_factory=dict)
    combiner: str | None = None
    inputs: tuple[str, ...] = ()
    greedy: tuple[str, ...] = ()

    test: tuple[str, ...] = ()
    test_protocol: Literal["default", "paper"] | None = None
    test_decoding: Literal["grounded", "free"] | None = None
    task: str | None = None
    gold_heads: bool = False
    normalize: bool = True
    keep_overlap: bool = False

    #: For each test corpus, the paper's cells as printed, in the order of the figures.
    published: dict[str, tuple[str, ...]] = field(default_factory=dict)
    published_notes: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def needs(self) -> tuple[str, ...]:
        """The names of the systems that this one is made from. `init` may be a folder instead."""
        init = self.settings.get("init")
        return (*self.inputs, *self.greedy, *([str(init)] if init else []))

    def config(self) -> TrainConfig:
        """The checked settings of a model."""
        place, family = f"system {self.name}", self.family or ""
        _check_keys(self.settings, [*setting_names(family), *_SYSTEM_KEYS, "recipe"], place)
        return make_config(config_type(family), self.settings, place)


_SYSTEM_KEYS = [key for key in System.__struct_fields__ if key not in ("name", "settings")]


class _File(Struct, frozen=True, kw_only=True):
    title: str = ""
    corpus: tuple[str, ...] = ()
    default_corpus: str | None = None
    seeds: Annotated[tuple[Amount, ...], Meta(min_length=1)] = (7, 21, 42)
    figures: tuple[str, ...] = ()
    baseline: str | None = None
    notes: tuple[str, ...] = ()
    quick: Table = field(default_factory=dict)
    recipes: dict[str, Table] = field(default_factory=dict)
    defaults: Table = field(default_factory=dict)
    systems: dict[str, Table] = field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Experiment:
    """Systems to compare, in the order of the table. A system needs only earlier ones."""

    path: Path
    title: str
    systems: Mapping[str, System]
    seeds: tuple[int, ...]
    figures: tuple[str, ...]
    baseline: str | None
    notes: tuple[str, ...]
    #: The corpus names that `--corpus` replaces, and what replaces them without that option.
    corpus: tuple[str, ...]
    default_corpus: str | None
    #: The `[quick]` tables, in the order in which they apply.
    quick: tuple[Table, ...]


def read_experiment(path: str | Path, library: str | Path | None = None) -> Experiment:
    """Read an experiment. `library` is a file whose `[recipes]` and `[quick]` it may build on."""
    path = Path(path)
    shared = _read_file(Path(library)) if library else _File()
    own = _read_file(path)
    try:
        systems = _systems(own, _recipes([*shared.recipes.items(), *own.recipes.items()]))
    except FactError as error:
        raise FactError(f"{path}: {error}") from None
    return Experiment(
        path=path,
        title=own.title or path.stem,
        systems=systems,
        seeds=tuple(dict.fromkeys(own.seeds)),
        figures=own.figures,
        baseline=own.baseline,
        notes=own.notes,
        corpus=own.corpus,
        default_corpus=own.default_corpus,
        quick=(shared.quick, own.quick),
    )


def plain_keys(table: Mapping[str, Any]) -> Table:
    """`table` with its keys spelled as fields are, and a list wherever one value stands for one."""
    plain = {key.replace("-", "_").lower(): value for key, value in table.items()}
    return {k: [v] if k in _LISTS and not isinstance(v, list) else v for k, v in plain.items()}


@cache
def setting_names(family: str) -> tuple[str, ...]:
    """The settings that a family has."""
    return tuple(setting.name for setting in dataclasses.fields(config_type(family)))


def _read_file(path: Path) -> _File:
    table = plain_keys(read_toml(path))
    _check_keys(table, _File.__struct_fields__, str(path))
    return _checked(table, _File, str(path))


def _check_keys(table: Table, known: Sequence[str], place: str) -> None:
    for key in table:
        if key not in known:
            raise FactError(f"{place}: {unknown_name('key', key, known)}")


def _checked(table: Table, kind: type[Checked], place: str) -> Checked:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise FactError(f"{place}: {error}") from None


def _recipes(tables: list[tuple[str, Table]]) -> dict[str, Table]:
    """Each recipe in full: one may build on an earlier one."""
    recipes: dict[str, Table] = {}
    for name, table in tables:
        recipes[name] = _filled(plain_keys(table), {}, recipes)
    return recipes


def _systems(file: _File, recipes: dict[str, Table]) -> dict[str, System]:
    if not file.systems:
        raise FactError("it lists no system. Add a table such as [systems.mine].")
    systems: dict[str, System] = {}
    for name, table in file.systems.items():
        filled = _filled(plain_keys(table), plain_keys(file.defaults), recipes)
        system = _system(name, filled)
        _check_links(system, systems, file)
        systems[name] = system
        recipes = recipes | {name: {k: v for k, v in filled.items() if k not in _OWN_KEYS}}
    if file.baseline and file.baseline not in systems:
        raise FactError(f"baseline: {unknown_name('system', file.baseline, systems)}")
    return systems


def _filled(own: Table, defaults: Table, recipes: dict[str, Table]) -> Table:
    """A system's keys, over those of the recipe that it names, over the defaults. Notes add up."""
    name = own.get("recipe", defaults.get("recipe"))
    if name is not None and str(name) not in recipes:
        raise unknown_name("recipe or earlier system", str(name), recipes)
    recipe = recipes.get(str(name), {})
    inherited = defaults | recipe if "recipe" in own else recipe | defaults
    if "combiner" in own or "greedy" in own:  # these train nothing of their own
        inherited = {k: v for k, v in inherited.items() if k in _SYSTEM_KEYS and k != "family"}
    notes = {key: [*own.get(key, []), *inherited.get(key, [])] for key in _NOTES}
    return {key: value for key, value in (inherited | own | notes).items() if key != "recipe"}


def _system(name: str, table: Table) -> System:
    if not _NAME.fullmatch(name):
        raise FactError(
            f"system {name!r}: a name holds only letters, digits, `_`, `+` and `-`. "
            "Put the row's heading under `label`."
        )
    settings = {key: value for key, value in table.items() if key not in _SYSTEM_KEYS}
    described = {key: value for key, value in table.items() if key in _SYSTEM_KEYS}
    system = _checked({**described, "name": name, "settings": settings}, System, f"system {name}")
    if sum(map(bool, (system.family, system.combiner, system.greedy))) != 1:
        raise FactError(f"system {name}: give one of `family`, `combiner` and `greedy`")
    return system


def _check_links(system: System, earlier: dict[str, System], file: _File) -> None:
    place = f"system {system.name}"
    if bool(system.combiner) != bool(system.inputs):
        raise FactError(f"{place}: a `combiner` and its `inputs` go together")
    if not system.family:
        _check_keys(system.settings, _SYSTEM_KEYS, place)
    models = [name for name, other in earlier.items() if other.family]
    for name in system.needs:
        allowed = list(earlier) if system.combiner else models
        if name not in allowed and (name in file.systems or not system.family):
            kind = "earlier system" if system.combiner else "earlier model"
            raise FactError(f"{place}: {unknown_name(kind, name, allowed)}")
    if any(other.title == system.title for other in earlier.values()):
        raise FactError(f"{place}: an earlier system is labelled {system.title!r} too")
    for corpus, cells in system.published.items():
        if len(cells) != len(file.figures):
            raise FactError(
                f"{place}: published.{corpus} needs one cell for each of the "
                f'{len(file.figures)} `figures`. Write "-" where the paper has none.'
            )
