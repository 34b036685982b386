"""The limits on a network's size, and the settings of training."""

from collections.abc import Sequence
from itertools import pairwise

from ct_adapt.errors import InputError

ACTIVATIONS = ("relu", "tanh", "elu")

MAX_LAYERS = 64
MAX_WIDTH = 4096
MAX_WEIGHTS = 2**23
MAX_TRAINING_INPUTS = 2048


def check_size(sizes: Sequence[int]) -> None:
    """Refuse a network with these layer widths, the input's first, if it is past a limit."""
    if len(sizes) - 1 > MAX_LAYERS:
        raise InputError(f"the network is over the limit of {MAX_LAYERS} layers")
    for width in sizes:
        if not 1 <= width <= MAX_WIDTH:
            raise InputError(f"a layer's width must be 1 to {MAX_WIDTH}, not {width}")
    if sum(columns * rows for columns, rows in pairwise(sizes)) > MAX_WEIGHTS:
        raise InputError(f"the network is over the limit of {MAX_WEIGHTS:,} weights")
