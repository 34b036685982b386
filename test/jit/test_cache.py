"""No kernel runs on code or constants that have been edited since it was cached."""

import ast
import importlib
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import FunctionType, ModuleType

import pytest
from numba.extending import is_jitted

from ct_adapt.adaptation import engine
from ct_adapt.jit import cache, jit
from ct_adapt.jit.state import Handle, record, state_at

ROOT = Path(__file__).parents[2]
SOURCES = sorted((ROOT / "ct_adapt").rglob("*.py"))


@pytest.fixture
def copy(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "ct_adapt", tmp_path / "ct_adapt", ignore=ignored)
    return tmp_path


def imported_names(statements, into_functions):
    """Yield the dotted names that these statements import, also under an `if` or a `try`."""
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import is not followed"
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            continue
        elif into_functions or not isinstance(node, ast.FunctionDef):
            yield from imported_names(ast.iter_child_nodes(node), into_functions)


@pytest.fixture(scope="module")
def trees():
    return {file: ast.parse(file.read_bytes()).body for file in SOURCES}


def test_only_the_jit_package_compiles(trees):
    """Elsewhere, `typeof` is all that may be taken from Numba."""
    for file, body in trees.items():
        if file.parent.name != "jit":
            taken = {name for name in imported_names(body, True) if name.startswith("numba")}
            assert taken in (set(), {"numba", "numba.typeof"}), file


def test_every_import_that_could_bring_a_constant_is_followed(trees):
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in SOURCES
    }
    for file, body in trees.items():
        expected = {files[name] for name in imported_names(body, False) if name in files}
        assert expected <= set(cache.imports(file)), file


def files_behind(*kernels):
    """Return the files of the functions and modules that these name, directly or not."""
    found, files = [getattr(kernel, "py_func", kernel) for kernel in kernels], set()
    for function in found:
        names = function.__code__.co_names
        values = [function.__globals__.get(name) for name in names]
        modules = [value for value in values if isinstance(value, ModuleType)]
        modules = [module for module in modules if module.__name__.startswith("ct_adapt")]
        values += [vars(module).get(name) for module in modules for name in names]
        files |= {function.__code__.co_filename, *(module.__file__ for module in modules)}
        for value in (value.py_func if is_jitted(value) else value for value in values):
            is_ours = isinstance(value, FunctionType) and value.__module__.startswith("ct_adapt")
            if is_ours and value not in found:
                found.append(value)
    return {Path(file).relative_to(ROOT) for file in files}


def test_an_edit_to_any_callee_renames_the_cache_of_each_caller(copy):
    callees = {}
    for file in (
        file.relative_to(ROOT) for file in SOURCES if "\n@jit(" in file.read_text("utf-8")
    ):
        module = importlib.import_module(".".join(file.with_suffix("").parts))
        own = [k for k in vars(module).values() if is_jitted(k) and k.__module__ == module.__name__]
        assert any(k.py_func.__qualname__.endswith(cache.digest(ROOT / file)) for k in own)
        if module is engine:  # which is handed the laws' kernels
            own += [step for law in engine.LAWS.values() for step in (law.predict, law.learn)]
        callees[file] = files_behind(*own)
    reached = {file.stem for file in callees[Path("ct_adapt/adaptation/engine.py")]}
    assert {"sta", "spectral", "frozen", "bank", "kalman", "clock", "gate", "wrap"} <= reached

    digest = runpy.run_path(copy / "ct_adapt/jit/cache.py")["digest"].__wrapped__
    for edited in set().union(*callees.values()):
        callers = [copy / file for file in callees if edited in callees[file]]
        before = list(map(digest, callers))
        with open(copy / edited, "a", encoding="utf-8") as file:
            file.write("EDITED = 1\n")
        assert not set(map(digest, callers)) & set(before), edited


def test_an_edited_constant_takes_effect_and_the_old_files_go(copy):
    (copy / "ct_adapt/caller.py").write_text(
        "from ct_adapt.jit import jit\n"
        "from ct_adapt.samples.wrap import short_way\n"
        "@jit()\n"
        "def wrapped(angle):\n"
        "    return short_way(angle)\n"
    )
    program = "from ct_adapt.caller import wrapped as w; print(w(350.0), len(w.stats.cache_hits))"
    changes = {"PYTHONPATH": str(copy), "NUMBA_CACHE_DIR": str(copy / "cache")}

    def run():
        command, environment = [sys.executable, "-B", "-c", program], os.environ | changes
        angle, hits = subprocess.check_output(command, cwd=copy, env=environment).split()
        return round(float(angle), 2), int(hits), len(list(copy.rglob("*.nb[ic]")))

    assert [run(), run()] == [(-1.86, 0, 2), (-1.86, 1, 2)]
    wrap = copy / "ct_adapt/samples/wrap.py"
    wrap.write_text(wrap.read_text("utf-8").replace("TURN = 2 * math.pi", "TURN = 360.0"), "utf-8")
    assert run() == (-10.0, 0, 2)


def test_a_kernel_that_counts_references_cannot_take_a_state():
    @jit()
    def careless(address):
        return state_at(address)[0].count

    with pytest.raises(Exception, match="lean=True"):
        Handle((record(count=0),)).bind(careless)
