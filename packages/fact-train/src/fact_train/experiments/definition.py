"""Read and check an experiment's TOML file, and give each system the keys of its recipe."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from fact_eval import NORMALIZATIONS, FactError, faults_at, unknown_name
from fact_train.harness.config import (
    Seed,
    TrainConfig,
    field_name,
    make_config,
    read_toml,
    setting_names,
)
from fact_train.harness.family import config_type

TomlTable = dict[str, Any]
SomeStruct = TypeVar("SomeStruct", bound=Struct)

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
    #: The keys that are settings of the family's `fit` command.
    settings: TomlTable

    label: str = ""
    hidden: bool = False
    notes: tuple[str, ...] = ()
    family: str | None = None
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
    #: Whether to score on the test sentences that the model trained on. It is not `fit`'s setting.
    keep_overlap: bool = False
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

    @property
    def known_settings(self) -> list[str]:
        """The names of the settings of the system's family. Only a model has any."""
        return setting_names(config_type(self.family)) if self.family else []

    def config(self) -> TrainConfig:
        """Return the training settings of a model, or raise FactError if one is not valid."""
        with faults_at(f"system {self.name}"):
            check_names("key", self.settings, [*self.known_settings, *_SYSTEM_KEYS, "recipe"])
            return make_config(config_type(self.family or ""), self.settings)


_SYSTEM_KEYS = [
    key for key in ExperimentSystem.__struct_fields__ if key not in ("name", "settings")
]


class _TopLevelKeys(Struct, frozen=True, kw_only=True):
    """The keys of a file that hold for the whole experiment. docs/experiments.md describes them."""

    title: str = ""
    corpus: tuple[str, ...] = ()
    default_corpus: str | None = None
    seeds: Annotated[tuple[Seed, ...], Meta(min_length=1)] = (7, 21, 42)
    figures: tuple[str, ...] = ()
    baseline: str | None = None
    notes: tuple[str, ...] = ()
    error_reduction: bool = False
    costs: bool = False
    #: Published rows that no system repeats: for each heading, the cells on each test corpus.
    quoted: dict[str, dict[str, tuple[str, ...]]] = field(default_factory=dict)
    quick: TomlTable = field(default_factory=dict)


class _ExperimentFile(_TopLevelKeys, frozen=True, kw_only=True):
    recipes: dict[str, TomlTable] = field(default_factory=dict)
    defaults: TomlTable = field(default_factory=dict)
    systems: dict[str, TomlTable] = field(default_factory=dict)


class Experiment(_TopLevelKeys, frozen=True, kw_only=True):
    """The systems to compare, in the order of the table. A system depends only on earlier ones."""

    path: Path
    systems: dict[str, ExperimentSystem]
    #: The `[quick]` table of the library. The file's own `quick` is applied after it.
    library_quick: TomlTable


def read_experiment(path: str | Path, library: str | Path | None = None) -> Experiment:
    """Return the experiment in a TOML file, or raise FactError if the file has a mistake.

    `library` is a TOML file whose `[recipes]` and `[quick]` the experiment can build on.
    """
    path = Path(path)
    shared = _read_file(Path(library)) if library else _ExperimentFile()
    file = _read_file(path)
    with faults_at(path):
        recipes: dict[str, TomlTable] = {}
        for name, table in (*shared.recipes.items(), *file.recipes.items()):
            with faults_at(f"recipe {name}"):
                recipes[name] = _with_inherited_keys(table, {}, recipes)
        systems = _read_systems(file, recipes)
    keys = {key: getattr(file, key) for key in _TopLevelKeys.__struct_fields__}
    keys["title"] = file.title or path.stem
    return Experiment(path=path, systems=systems, library_quick=shared.quick, **keys)


def with_field_names(table: Mapping[str, Any]) -> TomlTable:
    """Return `table` with its keys spelled as fields, and with a list wherever a key takes one."""
    renamed = {}
    for key, value in table.items():
        name = field_name(key)
        if name in renamed:
            raise FactError(f"The key {name!r} is given twice, in different spellings. Remove one.")
        renamed[name] = as_list(value) if name in _LIST_KEYS else value
    return renamed


def as_list(value: Any) -> list[Any]:
    """Return a list as it is, and any other value in a list of its own."""
    return value if isinstance(value, list) else [value]


def check_names(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    """Raise FactError, with the nearest choice, if one of `names` is not among `known`."""
    choices = dict.fromkeys(known)
    for name in names:
        if name not in choices:
            raise unknown_name(kind, name, choices)


def _read_file(path: Path) -> _ExperimentFile:
    with faults_at(path):
        table = with_field_names(read_toml(path))
        check_names("key", table, _ExperimentFile.__struct_fields__)
        return _convert(table, _ExperimentFile)


def _convert(table: TomlTable, struct_type: type[SomeStruct]) -> SomeStruct:
    try:
        return msgspec.convert(table, struct_type)
    except msgspec.ValidationError as error:
        raise FactError(f"A value is not valid ({error}). Correct it.") from None


def _read_systems(
    file: _ExperimentFile, recipes: dict[str, TomlTable]
) -> dict[str, ExperimentSystem]:
    if not file.systems:
        raise FactError("The file lists no system. Add a table such as [systems.mine].")
    with faults_at("[defaults]"):
        defaults = with_field_names(file.defaults)
    systems: dict[str, ExperimentSystem] = {}
    for name, own_keys in file.systems.items():
        with faults_at(f"system {name}"):
            table = _with_inherited_keys(own_keys, defaults, recipes)
            system = _make_system(name, table)
            _check_against_earlier(system, systems, file)
            _check_published("published", system.published, file)
        systems[name] = system
        # A later system can name this one as its recipe.
        recipes[name] = {key: value for key, value in table.items() if key not in _ROW_KEYS}
    for heading, cells in file.quoted.items():
        _check_published(f"quoted.{heading!r}", cells, file)
    if file.baseline:
        check_names("baseline system", [file.baseline], systems)
    return systems


def _with_inherited_keys(
    table: TomlTable, defaults: TomlTable, recipes: dict[str, TomlTable]
) -> TomlTable:
    """Return the keys of a system or a recipe, together with those that it inherits.

    Its own keys win over those of a recipe that it names, and these win over the defaults. The
    defaults win over a recipe that they name themselves. Notes are added to the inherited notes.
    """
    own = with_field_names(table)
    inherited = defaults
    if "recipe" in own or "recipe" in defaults:
        name = str((defaults | own)["recipe"])
        check_names("recipe or earlier system", [name], recipes)
        inherited = defaults | recipes[name] if "recipe" in own else recipes[name] | defaults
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
    if not re.fullmatch(r"\w[\w+-]*", name):
        raise FactError(
            f"The name {name!r} may hold only letters, digits, `_`, `+` and `-`. "
            "Rename the system, and put its heading under `label`."
        )
    settings = {key: value for key, value in table.items() if key not in _SYSTEM_KEYS}
    system = _convert(table | {"name": name, "settings": settings}, ExperimentSystem)
    if sum(map(bool, (system.family, system.combiner, system.greedy))) != 1:
        raise FactError(
            "The kind of system is unclear. Give exactly one of `family`, `combiner` and `greedy`."
        )
    if bool(system.combiner) != bool(system.inputs):
        raise FactError("`combiner` and `inputs` need each other. Give both or neither.")
    if not system.family:
        check_names("key", settings, _SYSTEM_KEYS)
    if isinstance(system.normalize, str):
        check_names("normalization", [system.normalize], NORMALIZATIONS)
    return system


def _check_against_earlier(
    system: ExperimentSystem, earlier: dict[str, ExperimentSystem], file: _ExperimentFile
) -> None:
    """Raise FactError unless the system depends only on earlier ones, and has its own title."""
    models = [name for name, other in earlier.items() if other.family]
    check_names("earlier system", system.inputs, earlier)
    check_names("earlier model", system.greedy, models)
    init = str(system.settings.get("init", ""))
    if init in file.systems:  # Any other `init` is a run folder.
        check_names("earlier model", [init], models)
    if system.against is not None:
        check_names("earlier system", [system.against], earlier)
    if any(other.title == system.title for other in earlier.values()):
        raise FactError(f"An earlier system is labelled {system.title!r} too. Change one `label`.")


def _check_published(key: str, rows: Mapping[str, Sequence[str]], file: _ExperimentFile) -> None:
    wanted = f"one cell for each of the {len(file.figures)} `figures`"
    count = len(file.figures)
    if file.error_reduction:
        wanted += ", and one for the error reduction"
        count += 1
    for corpus, cells in rows.items():
        if len(cells) != count:
            raise FactError(f'{key}.{corpus} needs {wanted}. Write "-" where the paper has none.')
