"""The optional packages that training, import and export need."""

from importlib import import_module
from typing import Any

from ct_adapt.errors import InputError


def require(package: str) -> Any:
    """Return the module `package`, or say how to install it."""
    try:
        return import_module(package)
    except ImportError as error:
        raise InputError(f"this needs {package} ({error}): pip install {package}") from None
