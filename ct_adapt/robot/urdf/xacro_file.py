"""Expands a xacro file in a child process, which bounds the time and memory that it can take."""

import json
import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from ct_adapt.errors import InputError

TIMEOUT = 30.0  # s


def expand(path: Path, arguments: Mapping[str, str]) -> bytes:
    """Return the URDF that a xacro file stands for."""
    if find_spec("xacro") is None:
        raise InputError("it is a xacro file, which needs `pip install xacro`")
    worker = Path(__file__).with_name("xacro_worker.py")
    try:
        result = subprocess.run(
            [sys.executable, "-X", "utf8", worker, path.absolute(), json.dumps(dict(arguments))],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"xacro did not expand it within {TIMEOUT:g} s") from None
    if result.returncode:
        said = result.stderr.decode(errors="replace").strip().splitlines() or ["it crashed"]
        raise InputError(f"xacro cannot expand it: {said[-1][:500]}")
    return result.stdout
