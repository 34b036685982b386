"""How a law keeps what it has learned in a model, and resumes from it.

`Network.adaptation` holds the state of the law that saved the model, as arrays named OWNER_PART.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ct_adapt.arrays import Array, finite_array
from ct_adapt.network.model import Network


def with_state(network: Network, owner: str, parts: Mapping[str, Array], **changes: Any) -> Network:
    """Return the network with a copy of these parts as its only state, and any other changes."""
    state = {f"{owner}_{name}": part for name, part in parts.items()}
    return network.replace(adaptation=state, **changes)


def restore_state(
    network: Network, owner: str, parts: Mapping[str, Array], resizable: Collection[str] = ()
) -> bool:
    """Fill `parts` in place with what this owner saved, and return False if it saved nothing.

    A `resizable` part may have been saved with other rows: it is cut, or its last row is repeated.
    State that is incomplete or does not fit raises InputError, and fills nothing.
    """
    if not any(f"{owner}_{name}" in network.adaptation for name in parts):
        return False
    restored = {}
    for name, part in parts.items():
        saved = network.adaptation.get(f"{owner}_{name}", np.zeros(0))
        if name in resizable and saved.ndim and len(saved):
            saved = np.take(saved, np.arange(len(part)), axis=0, mode="clip")
        restored[name] = finite_array(f"the model's learned {owner}_{name}", saved, part.shape)
    for name, part in parts.items():
        part[...] = restored[name]
    return True
