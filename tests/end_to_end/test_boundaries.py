"""The packages use only each other's declared names, and declare the libraries that they use."""

import ast
import graphlib
import pkgutil
import re
import sys
import tomllib
from collections import defaultdict
from functools import cache
from importlib import import_module
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT

#: In the order in which they may import each other.
PACKAGES = ("fact_eval", "factbank_db", "fact_train", "fact_baselines")
#: Libraries that a package needs although it does not import them, with the reason.
USED_THROUGH_ANOTHER_LIBRARY = {
    "fact_train": {
        "protobuf": "transformers reads a tokenizer's spiece.model with it",
        "sentencepiece": "the same, for mT5, T5 v1.1 and DeBERTa-v3",
    }
}
#: Libraries that are not installed on every version of Python.
NOT_ALWAYS_INSTALLED = {"editdistance", "rapidfuzz"}
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("packages/*/README.md")]


def folder_of(package):
    return ROOT / "packages" / package.replace("_", "-")


def project_of(package):
    return tomllib.loads((folder_of(package) / "pyproject.toml").read_text("utf-8"))["project"]


@cache
def modules_of(package):
    """Return each module's syntax tree by its dotted name. `tools` stands for that folder."""
    root = ROOT / "tools" if package == "tools" else folder_of(package) / "src"
    trees = {}
    for path in root.rglob("*.py"):
        name = ".".join(path.relative_to(root).with_suffix("").parts)
        trees[name.removesuffix(".__init__")] = ast.parse(path.read_text("utf-8"))
    return trees


def imports_of(tree):
    """Yield each imported module with the name taken from it, or None. Functions count too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)


@pytest.mark.parametrize("importer", [*PACKAGES, "tools"])
def test_a_package_imports_only_the_declared_names_of_the_packages_below_it(importer):
    below = PACKAGES[: PACKAGES.index(importer)] if importer in PACKAGES else PACKAGES
    undeclared = []
    for name, tree in modules_of(importer).items():
        for module, imported in imports_of(tree):
            owner = module.partition(".")[0]
            if owner == importer or owner not in PACKAGES:
                continue
            if module not in below or imported not in import_module(owner).__all__:
                undeclared.append(f"{name} imports {imported} from {module}")
    assert undeclared == []


@pytest.mark.parametrize("package", PACKAGES)
def test_every_declared_name_exists(package):
    module = import_module(package)
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


@pytest.mark.parametrize("package", [*PACKAGES, "tools"])
def test_no_modules_import_each_other_in_a_cycle(package):
    modules = modules_of(package)
    graph = defaultdict(set)
    for name, tree in modules.items():
        for module, imported in imports_of(tree):
            submodule = f"{module}.{imported}"
            graph[name].add(submodule if submodule in modules else module)
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(graph)


def test_no_two_public_types_share_a_name():
    homes = defaultdict(list)
    for package in PACKAGES:
        for name, tree in modules_of(package).items():
            for node in tree.body:
                if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                    homes[node.name].append(name)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_declares_exactly_the_libraries_that_it_imports(package):
    project = project_of(package)
    extras = [line for lines in project.get("optional-dependencies", {}).values() for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"]}
    declared |= {canonicalize_name(Requirement(line).name) for line in extras}
    distributions = packages_distributions()
    used = set(USED_THROUGH_ANOTHER_LIBRARY.get(package, ()))
    for tree in modules_of(package).values():
        for module, _ in imports_of(tree):
            top = module.partition(".")[0]
            if top in PACKAGES or top in NOT_ALWAYS_INSTALLED:
                used.add(canonicalize_name(top))
            elif top not in sys.stdlib_module_names:
                used.add(canonicalize_name(distributions[top][0]))
    assert declared == used - {canonicalize_name(package)}


@pytest.mark.parametrize("package", PACKAGES)
def test_the_range_for_each_sibling_starts_at_the_series_that_the_tests_run_with(package):
    siblings = {canonicalize_name(name): project_of(name)["version"] for name in PACKAGES}
    for requirement in map(Requirement, project_of(package)["dependencies"]):
        if requirement.name in siblings:
            major, minor, _ = map(int, siblings[requirement.name].split("."))
            assert siblings[requirement.name] in requirement.specifier
            assert f"{major}.{minor - 1}.99" not in requirement.specifier
            assert f"{major}.{minor + 1}.0" not in requirement.specifier


def test_every_dotted_name_in_the_docs_can_be_imported():
    ours = "|".join(PACKAGES)
    names = set()
    for page in PAGES:
        if page.name == "CHANGELOG.md":
            continue
        text = page.read_text("utf-8")
        names.update(re.findall(rf"(?<![/\w])(?:{ours})(?:\.\w+)+", text))
        for module, imported in re.findall(rf"^from ((?:{ours})\S*) import (.+)", text, re.M):
            names.update(f"{module}.{name.strip()}" for name in imported.split(","))
    assert len(names) > 20
    for name in sorted(names):
        pkgutil.resolve_name(name)
