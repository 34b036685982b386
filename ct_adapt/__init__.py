"""Carry models and controllers from simulation to real robots."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ct_adapt.errors import InputError

if TYPE_CHECKING:
    from ct_adapt.adaptation.predictor import Predictor
    from ct_adapt.network.model import Network
    from ct_adapt.sls.certifier import certify
    from ct_adapt.sls.posterior import Posterior
    from ct_adapt.sls.problem import Problem

__all__ = ["InputError", "Network", "Posterior", "Predictor", "Problem", "certify"]

# Imported on first use, so that the command line and the launch files start without Numba.
_MODULES = {
    "Network": "network.model",
    "Posterior": "sls.posterior",
    "Predictor": "adaptation.predictor",
    "Problem": "sls.problem",
    "certify": "sls.certifier",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ct_adapt' has no attribute {name!r}")
    return getattr(import_module(f"ct_adapt.{_MODULES[name]}"), name)
