"""Where release 0.1.0 had `Replay`. It is now in `ct_adapt.adaptation.replay`."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name not in ("Block", "Replay"):
        raise AttributeError(name)
    return getattr(import_module("ct_adapt.adaptation.replay"), name)
