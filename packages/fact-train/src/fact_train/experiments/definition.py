"""Read and check an experiment's TOML file, and give each system the keys of its recipe."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from fact_eval import NORMALIZATIONS, FactError, unknown_name
from fact_train.harness.config import Seed, TrainConfig, make_config, read_toml
from fact_train.harness.family import config_type

TomlTable = dict[str, Any]
SomeStruct = TypeVar("SomeStruct", bound=Struct)

_SYSTEM_NAME = re.compile(r"\w[\w+-]*")
_NOTE_KEYS = ("notes", "published_notes")
# Each of these keys takes a list, for which a single value may be written.
_LIST_KEYS = ("corpus", "figures", "only", "seeds", "test", *_NOTE_KEYS)
# These keys describe one row of the table, so no system inherits them from another system.
_ROW_KEYS = ("label", "hidden", "against", "published", *_NOTE_KEYS)


class ExperimentSystem(Struct, frozen=True, kw_only=True):
    """One system of an experiment: a model to train, a combiner, or a greedy search.

    Apart from `name` and `settings`, each field is a key that docs/experiments.md describes.
    """

    name: str
    label: str = ""
    hidden: bool = False
    notes: tuple[str, ...] = ()

    family: str | None = None
    #: The keys that are settings of the family's `fit` command.
    settings: TomlTable = field(default_factory=dict)
    combiner: str | None = None
    inputs: tuple[str, ...] = ()
    greedy: tuple[str, ...] = ()

    test: tuple[str, ...] = ()
    test_protocol: Literal["default", "paper"] | None = None
    test_decoding: Literal["grounded", "free"] | None = None
    task: str | None = None
    gold_heads: bool = False
    #: True for the rule of the test data's protocol, false for none, or the name of a rule.
    normalize: bool | str = True
    #: Whether to score on the test sentences that the model trained on.
    keep_overlap: bool = False
    #: The earlier system that this one is tested against, in place of the baseline.
    against: str | None = None

    #: For each test corpus, the paper's cells as printed, in the order of the experiment's figures.
    published: dict[str, tuple[str, ...]] = field(default_factory=dict)
    published_notes: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """The heading of the system's row in the table."""
        return self.label or self.name

    @property
    def dependencies(self) -> list[str]:
        """The names of the systems that this one is made from. Its `init` may name a folder."""
        names = [*self.inputs, *self.greedy]
        if self.settings.get("init"):
            names.append(str(self.settings["init"]))
        return names

    def config(self) -> TrainConfig:
        """Return the training settings of a model, or raise FactError if one is not valid."""
        family = self.family or ""
        place = f"system {self.name}"
        _check_keys(self.settings, [*setting_names(family), *_SYSTEM_KEYS, "recipe"], place)
        return make_config(config_type(family), self.settings, place)


# The keys of a system that do not go to `fit`. `keep_overlap` is also the name of a setting of
# `fit`, but in an experiment's file it affects only the scoring.
_SYSTEM_KEYS = [
    key for key in ExperimentSystem.__struct_fields__ if key not in ("name", "settings")
]


class _ExperimentFile(Struct, frozen=True, kw_only=True):
    """The top-level keys of an experiment's file."""

    title: str = ""
    corpus: tuple[str, ...] = ()
    default_corpus: str | None = None
    seeds: Annotated[tuple[Seed, ...], Meta(min_length=1)] = (7, 21, 42)
    figures: tuple[str, ...] = ()
    baseline: str | None = None
    notes: tuple[str, ...] = ()
    error_reduction: bool = False
    costs: bool = False
    quoted: dict[str, dict[str, tuple[str, ...]]] = field(default_factory=dict)
    quick: TomlTable = field(default_factory=dict)
    recipes: dict[str, TomlTable] = field(default_factory=dict)
    defaults: TomlTable = field(default_factory=dict)
    systems: dict[str, TomlTable] = field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Experiment:
    """The systems to compare, in the order of the table. A system depends only on earlier ones."""

    path: Path
    title: str
    systems: Mapping[str, ExperimentSystem]
    seeds: tuple[int, ...]
    figures: tuple[str, ...]
    baseline: str | None
    notes: tuple[str, ...]
    #: Whether the table has the error reduction, which is then the last of a published row's cells.
    error_reduction: bool
    #: Whether the report has each system's model, size, training time and speed.
    costs: bool
    #: Published rows that no system repeats: for each heading, the cells on each test corpus.
    quoted: Mapping[str, Mapping[str, tuple[str, ...]]]
    #: The names of the corpora that `--corpus NEW` replaces.
    corpus: tuple[str, ...]
    #: The corpus that replaces them if `--corpus` is not given.
    default_corpus: str | None
    #: What `--quick` changes. The file's own table is applied after the library's.
    library_quick: TomlTable
    quick: TomlTable


def read_experiment(path: str | Path, library: str | Path | None = None) -> Experiment:
    """Return the experiment in a TOML file, or raise FactError if the file has a mistake.

    `library` is a TOML file whose `[recipes]` and `[quick]` the experiment can build on.
    """
    path = Path(path)
    shared = _read_file(Path(library)) if library else _ExperimentFile()
    file = _read_file(path)
    try:
        recipes: dict[str, TomlTable] = {}
        for name, table in (*shared.recipes.items(), *file.recipes.items()):
            recipes[name] = _with_inherited_keys(table, {}, recipes, f"recipe {name}")
        systems = _read_systems(file, recipes)
    except FactError as error:
        raise FactError(f"{path}: {error}") from None
    return Experiment(
        path=path,
        title=file.title or path.stem,
        systems=systems,
        seeds=tuple(dict.fromkeys(file.seeds)),
        figures=file.figures,
        baseline=file.baseline,
        notes=file.notes,
        error_reduction=file.error_reduction,
        costs=file.costs,
        quoted=file.quoted,
        corpus=file.corpus,
        default_corpus=file.default_corpus,
        library_quick=shared.quick,
        quick=file.quick,
    )


def field_name(key: str) -> str:
    """Return a key as a field is spelled: `Learning-Rate` gives `learning_rate`."""
    return key.replace("-", "_").lower()


def with_field_names(table: Mapping[str, Any], place: str) -> TomlTable:
    """Return `table` with its keys spelled as fields, and with a list wherever a key takes one."""
    renamed = {}
    for key, value in table.items():
        name = field_name(key)
        if name in renamed:
            raise FactError(
                f"{place}: The key {name!r} is given twice, in different spellings. Remove one."
            )
        if name in _LIST_KEYS and not isinstance(value, list):
            value = [value]
        renamed[name] = value
    return renamed


@cache
def setting_names(family: str) -> tuple[str, ...]:
    """Return the names of the settings of a family's `fit` command."""
    return tuple(setting.name for setting in dataclasses.fields(config_type(family)))


def _read_file(path: Path) -> _ExperimentFile:
    table = with_field_names(read_toml(path), str(path))
    _check_keys(table, _ExperimentFile.__struct_fields__, str(path))
    return _convert(table, _ExperimentFile, str(path))


def _check_keys(table: TomlTable, known: Sequence[str], place: str) -> None:
    for key in table:
        if key not in known:
            raise FactError(f"{place}: {unknown_name('key', key, known)}")


def _convert(table: TomlTable, struct_type: type[SomeStruct], place: str) -> SomeStruct:
    try:
        return msgspec.convert(table, struct_type)
    except msgspec.ValidationError as error:
        raise FactError(f"{place}: A value is not valid ({error}). Correct it.") from None


def _read_systems(
    file: _ExperimentFile, recipes: dict[str, TomlTable]
) -> dict[str, ExperimentSystem]:
    if not file.systems:
        raise FactError("The file lists no system. Add a table such as [systems.mine].")
    defaults = with_field_names(file.defaults, "[defaults]")
    recipes = dict(recipes)
    systems: dict[str, ExperimentSystem] = {}
    for name, own_keys in file.systems.items():
        table = _with_inherited_keys(own_keys, defaults, recipes, f"system {name}")
        system = _make_system(name, table)
        _check_against_earlier(system, systems, file)
        _check_published(system.published, file, f"system {name}: published")
        systems[name] = system
        # A later system can name this one as its recipe.
        recipes[name] = {key: value for key, value in table.items() if key not in _ROW_KEYS}
    for heading, cells in file.quoted.items():
        _check_published(cells, file, f"quoted.{heading!r}")
    if file.baseline and file.baseline not in systems:
        raise FactError(f"baseline: {unknown_name('system', file.baseline, systems)}")
    return systems


def _with_inherited_keys(
    table: TomlTable, defaults: TomlTable, recipes: dict[str, TomlTable], place: str
) -> TomlTable:
    """Return the keys of a system or a recipe, together with those that it inherits.

    Its own keys win over those of a recipe that it names, and these win over the defaults. The
    defaults win over a recipe that they name themselves. Notes are added to the inherited notes.
    """
    own = with_field_names(table, place)
    recipe_name = own.get("recipe", defaults.get("recipe"))
    recipe = {}
    if recipe_name is not None:
        if str(recipe_name) not in recipes:
            error = unknown_name("recipe or earlier system", str(recipe_name), recipes)
            raise FactError(f"{place}: {error}")
        recipe = recipes[str(recipe_name)]
    inherited = defaults | recipe if "recipe" in own else recipe | defaults
    if "combiner" in own or "greedy" in own:
        # Such a system trains no model of its own, so it inherits no family and no settings.
        inherited = {key: value for key, value in inherited.items() if key in _SYSTEM_KEYS}
        inherited.pop("family", None)
    merged = inherited | own
    for key in _NOTE_KEYS:
        merged[key] = [*own.get(key, []), *inherited.get(key, [])]
    merged.pop("recipe", None)
    return merged


def _make_system(name: str, table: TomlTable) -> ExperimentSystem:
    if not _SYSTEM_NAME.fullmatch(name):
        raise FactError(
            f"system {name!r}: A name may hold only letters, digits, `_`, `+` and `-`. "
            "Rename the system, and put its heading under `label`."
        )
    place = f"system {name}"
    settings = {key: value for key, value in table.items() if key not in _SYSTEM_KEYS}
    fields = {key: value for key, value in table.items() if key in _SYSTEM_KEYS}
    system = _convert({**fields, "name": name, "settings": settings}, ExperimentSystem, place)
    kinds = [kind for kind in (system.family, system.combiner, system.greedy) if kind]
    if len(kinds) != 1:
        raise FactError(
            f"{place}: The kind of system is unclear. "
            "Give exactly one of `family`, `combiner` and `greedy`."
        )
    if bool(system.combiner) != bool(system.inputs):
        raise FactError(f"{place}: `combiner` and `inputs` need each other. Give both or neither.")
    if not system.family:
        _check_keys(settings, _SYSTEM_KEYS, place)
    if isinstance(system.normalize, str) and system.normalize not in NORMALIZATIONS:
        error = unknown_name("normalization", system.normalize, NORMALIZATIONS)
        raise FactError(f"{place}: {error}")
    return system


def _check_against_earlier(
    system: ExperimentSystem, earlier: dict[str, ExperimentSystem], file: _ExperimentFile
) -> None:
    """Raise FactError unless the system depends only on earlier ones, and has its own title."""
    place = f"system {system.name}"
    if system.combiner:
        kind, allowed = "earlier system", list(earlier)
    else:
        kind, allowed = "earlier model", [name for name, other in earlier.items() if other.family]
    for name in system.dependencies:
        is_run_folder = system.family and name not in file.systems
        if name not in allowed and not is_run_folder:
            raise FactError(f"{place}: {unknown_name(kind, name, allowed)}")
    if system.against is not None and system.against not in earlier:
        raise FactError(f"{place}: {unknown_name('earlier system', system.against, earlier)}")
    if any(other.title == system.title for other in earlier.values()):
        raise FactError(
            f"{place}: An earlier system is labelled {system.title!r} too. Give another `label`."
        )


def _check_published(
    published: Mapping[str, Sequence[str]], file: _ExperimentFile, key: str
) -> None:
    wanted = f"one cell for each of the {len(file.figures)} `figures`"
    count = len(file.figures)
    if file.error_reduction:
        wanted += ", and one for the error reduction"
        count += 1
    for corpus, cells in published.items():
        if len(cells) != count:
            raise FactError(f'{key}.{corpus} needs {wanted}. Write "-" where the paper has none.')
