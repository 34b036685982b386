"""What the package imports is declared, for pip and for rosdep."""

import ast
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
DISTRIBUTIONS = {
    "yaml": "PyYAML",
    "backports": "backports.zstd",
    "google": "protobuf",
    "pinocchio": "pin",
}
# Our own package, and a module that is standard from Python 3.14 on.
NO_DEPENDENCIES = {"ct_adapt", "compression"}


def imported_packages():
    for file in (ROOT / "ct_adapt").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")[0]


def test_each_import_has_a_lower_bound_or_is_a_declared_ros_package():
    bounded = re.findall(r'"([\w.-]+)>=\d', (ROOT / "setup.py").read_text())
    of_ros = [entry.text for entry in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")]
    imported = set(imported_packages()) - sys.stdlib_module_names - NO_DEPENDENCIES
    assert {"numpy", "rclpy"} < imported
    assert {DISTRIBUTIONS.get(name, name) for name in imported} - {*bounded, *of_ros} == set()
