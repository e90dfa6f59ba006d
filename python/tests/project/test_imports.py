"""The package's modules import each other in one direction, wherever the import statement stands."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import zarrjournal

PACKAGE = Path(zarrjournal.__file__).parent
# From the lowest to the highest. The empty name is the package's own __init__.py.
LAYERS = ["v1", "_advice", "errors", "_connection", "_arrays", "_hook", "_store", "_rechunk", "_writers", ""]


def imports_by_module():
    files = {
        ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
        for file in PACKAGE.rglob("*.py")
    }
    graph = {module: set() for module in files}
    for module, file in files.items():
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names} & files.keys()
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                members = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {member if member in files else node.module for member in members} & files.keys()
    return graph


def test_there_is_no_cycle():
    order = [*graphlib.TopologicalSorter(imports_by_module()).static_order()]
    assert order.index("zarrjournal.errors") < order.index("zarrjournal._store") < order.index("zarrjournal")


def test_modules_import_only_their_own_layer_and_lower_ones():
    def layer(module):
        return LAYERS.index(f"{module}.".split(".")[1])

    graph = imports_by_module()
    assert [(user, used) for user in graph for used in graph[user] if layer(used) > layer(user)] == []


def test_optional_packages_are_imported_only_when_used():
    code = "import sys, zarrjournal; print(*{'anndata', 'dask', 'pandas', 'xarray'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
