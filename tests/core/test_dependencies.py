"""pyproject.toml declares what the source imports and ships."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from unknow.core.extras import EXTRA_MODULES

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "src" / "unknow"
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = PYPROJECT["project"]["optional-dependencies"]


def list_distributions(requirements):
    names = set()
    for requirement in map(Requirement, requirements):
        if requirement.name == "unknow":
            names |= list_distributions([*EXTRAS[extra] for extra in requirement.extras])
        else:
            names.add(canonicalize_name(requirement.name))
    return names


@pytest.fixture(scope="module")
def distributions_by_module():
    return packages_distributions()


def test_declared_dependencies_equal_imported_distributions(distributions_by_module):
    modules = set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    modules -= {"unknow", *sys.stdlib_module_names}
    imported = {canonicalize_name(distributions_by_module[module][0]) for module in modules}
    assert imported == list_distributions([*PYPROJECT["project"]["dependencies"], *EXTRAS["train"]])


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"dev"}))
def test_extra_modules_match_pyproject(extra, distributions_by_module):
    checked = {canonicalize_name(distributions_by_module[module][0]) for module in EXTRA_MODULES[extra]}
    assert checked == list_distributions(EXTRAS[extra])


def test_package_data_patterns_cover_every_data_file():
    patterns = PYPROJECT["tool"]["setuptools"]["package-data"]["unknow"]
    data_files = {path for path in PACKAGE.rglob("*.*") if path.suffix not in (".py", ".pyc")}
    assert data_files == {*PACKAGE.glob(pattern) for pattern in patterns}
