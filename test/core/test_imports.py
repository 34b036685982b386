"""Imports run one way, and heavy libraries stay where they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[2] / "ct_adapt"
# A folder may import from its own layer only itself, and anything from the layers before it.
LAYERS = [
    {"errors"},
    {"arrays", "settings", "storage", "jit"},
    {"samples"},
    {"signals"},
    {"robot"},
    {"estimation", "sls", "plants"},
    {"network"},
    {"adaptation"},
    {"control"},
    {"scenarios"},
    {"trial"},
    {"reports", "nodes"},
    {"cli"},
    {"__init__", "__main__"},
]
LAYER = {name: number for number, names in enumerate(LAYERS) for name in names}


def imports():
    """Yield (file, its folder, a module that it imports)."""
    for file in PACKAGE.rglob("*.py"):
        folder = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file, folder, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((file, folder, f"{node.module}.{alias.name}") for alias in node.names)


def test_imports_run_one_way():
    own = [(f, a, m.split(".")[1]) for f, a, m in imports() if m.startswith("ct_adapt.")]
    assert len(own) > 100
    assert [(f.name, b) for f, a, b in own if a != b and LAYER.get(b, 99) >= LAYER[a]] == []


def test_only_nodes_import_rclpy():
    assert {folder for _, folder, module in imports() if module.startswith("rclpy")} == {"nodes"}


def modules_after(program):
    ending = "\nimport sys; print(*sys.modules, file=sys.stderr)"
    result = subprocess.run(
        [sys.executable, "-c", program + ending], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return set(result.stderr.split())


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["train", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    program = f"import ct_adapt.cli as c\ntry: c.main({arguments})\nexcept SystemExit: pass"
    assert not modules_after(program) & {"torch", "numba", "rclpy"}


def test_no_node_imports_torch_or_matplotlib():
    pytest.importorskip("rclpy")
    kinds = ("plant", "estimator", "predictor", "controller")
    loaded = modules_after("\n".join(f"import ct_adapt.nodes.{kind}" for kind in kinds))
    assert not loaded & {"torch", "matplotlib"}
