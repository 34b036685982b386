"""The limits on a network's size, and the settings of training."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ct_adapt.errors import InputError
from ct_adapt.settings import Settings, setting
from ct_adapt.storage import PathLike, existing_file

# Each activation's largest slope. SiLU's is at a ≈ 2.4, and is rounded up.
LARGEST_SLOPES = {"relu": 1.0, "tanh": 1.0, "elu": 1.0, "silu": 1.09984, "softsign": 1.0}
ACTIVATIONS = tuple(LARGEST_SLOPES)

MAX_LAYERS = 64
MAX_WIDTH = 4096
MAX_WEIGHTS = 2**23
MAX_TRAINING_INPUTS = 2048
MAX_DELAY = 200  # samples, of an input
MAX_HORIZON = 200  # steps, of the forecasts that are trained on, scored or given a band
MAX_FILE_BYTES = 512 * 2**20  # of a file to import


@dataclass(frozen=True)
class TrainingSettings(Settings):
    """The network's shape, and how it is fitted."""

    hidden: tuple[int, ...] = setting(
        (32, 32), "Width of each hidden layer.", minimum=1, maximum=MAX_WIDTH
    )
    activation: str = setting("relu", "The hidden layers' activation.", choices=ACTIVATIONS)
    gamma: float | None = setting(
        None,
        "Bound on the Lipschitz constant; unset, there is none.",
        unit="target per input",
        minimum=1e-12,
        maximum=1e12,
    )
    features: str = setting(
        "auto",
        "What is added to the inputs. `auto` adds both kinds if validation shows a gain.",
        choices=("auto", "none", "difference", "smoothed", "both"),
    )
    smoothing: tuple[float, ...] = setting(
        (),
        "Time constant of each smoothed copy; unset, 3 and 15 sample periods.",
        unit="s",
        above=0.0,
    )
    steps: int | None = setting(
        None,
        "Most Adam steps in one fit; unset, by the amount of data.",
        minimum=1,
        maximum=10**7,
    )
    seed: int = setting(0, "Seed of the first weights and the batches.", minimum=0, maximum=2**32)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.smoothing and self.features in ("none", "difference"):
            raise InputError(f"smoothing has no effect with features {self.features!r}")


@dataclass(frozen=True)
class HorizonSettings(Settings):
    """What a forward model adds to the settings of training."""

    horizon: int = setting(
        10, "Length of the forecasts that are fitted.", unit="steps", minimum=1, maximum=MAX_HORIZON
    )
    delays: tuple[int, ...] = setting(
        (),
        "Delay of all commands, or of each; unset, they are found, up to 50.",
        unit="samples",
        minimum=0,
        maximum=MAX_DELAY,
    )


@dataclass(frozen=True)
class ForwardSettings(HorizonSettings, TrainingSettings):
    """All the settings of training a forward model."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gamma is not None:
            raise InputError("a forward model takes no gamma: its read-out is under no cap")


def check_size(sizes: Sequence[int]) -> None:
    """Refuse a network with these layer widths, the input's first, if it is past a limit."""
    if len(sizes) - 1 > MAX_LAYERS:
        raise InputError(f"the network is over the limit of {MAX_LAYERS} layers")
    for width in sizes:
        if not 1 <= width <= MAX_WIDTH:
            raise InputError(f"a layer's width must be 1 to {MAX_WIDTH}, not {width}")
    if sum(columns * rows for columns, rows in pairwise(sizes)) > MAX_WEIGHTS:
        raise InputError(f"the network is over the limit of {MAX_WEIGHTS:,} weights")


def check_stored(count: int) -> None:
    """Refuse to convert this many stored values, which leaves room for biases and normalisers."""
    if count > 2 * MAX_WEIGHTS:
        raise InputError(f"the network is over the limit of {MAX_WEIGHTS:,} weights")


def network_file(path: PathLike) -> Path:
    """Return the path of a file to import, if it is there and within the limit."""
    path = existing_file(path, "network")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    return path
