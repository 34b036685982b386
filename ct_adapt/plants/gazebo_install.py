"""Where Gazebo is installed, and the environment in which its programs run."""

import os
import secrets
import sys
from pathlib import Path

from ct_adapt.errors import InputError

_CHECKOUT_PYTHON = Path(__file__).resolve().parents[2] / ".gazebo" / "bin" / "python"


class GazeboMissingError(InputError):
    """Gazebo, or its Python bindings, was not found."""


def gazebo_missing(cause: str) -> GazeboMissingError:
    """Return the error that says how to install Gazebo."""
    return GazeboMissingError(
        f"Gazebo 8, 9 or 10 was not found: {cause}. Run `make gazebo`, or set "
        "CT_ADAPT_GAZEBO_PYTHON to a Python that has Gazebo's bindings"
    )


def gazebo_python() -> str:
    """Return the interpreter that runs Gazebo."""
    fallback = _CHECKOUT_PYTHON if _CHECKOUT_PYTHON.exists() else sys.executable
    return os.environ.get("CT_ADAPT_GAZEBO_PYTHON") or str(fallback)


def gazebo_environment() -> dict[str, str]:
    """Return an environment in which Gazebo stays on loopback and sees no other Gazebo."""
    environment, programs = dict(os.environ), Path(gazebo_python()).parent
    if (programs.parent / "conda-meta").is_dir():
        # A conda environment brings its own libraries, which a sourced ROS must not shadow.
        foreign = ("GZ_", "PYTHON", "LD_LIBRARY_PATH")
        environment = {
            name: value
            for name, value in environment.items()
            if not name.startswith(foreign) or name == "GZ_SIM_RESOURCE_PATH"
        }
        environment["PATH"] = os.pathsep.join([str(programs), *os.get_exec_path()])
    environment.pop("GZ_RELAY", None)
    return {**environment, "GZ_IP": "127.0.0.1", "GZ_PARTITION": f"ct_{secrets.token_hex(8)}"}
