"""Promises for any loop, adaptive or not, from a recording of that very loop.

No model is involved: each bound is `quantile_bound` of a recorded signal. So it covers no shift,
and speaks only of running like the recorded running.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError
from ct_adapt.settings import Settings, setting
from ct_adapt.sls.blocks import cut, independent_block
from ct_adapt.sls.promise_monitor import PromiseMonitor
from ct_adapt.sls.quantile import Promises, blocks_needed, quantile_bound, supported_share
from ct_adapt.sls.wording import amount, percent, promise_sentence
from ct_adapt.storage import PathLike, load_archive, save_archive

KIND, FORMAT_VERSION = "promise", 1
MAX_VALUES = 2**24  # samples × signals; the file carries its recording
SHORTEST_BLOCK, FEWEST_BLOCK_SAMPLES = 0.25, 10  # s, and samples
_DT_TOLERANCE = 0.05


@dataclass(frozen=True)
class RecordedPromiseSettings(Settings):
    """What to promise, and from which part of a recording."""

    share: float = setting(
        0.99, "Share of samples in which a promise is to hold.", minimum=0.5, maximum=0.9999
    )
    delta: float = setting(0.05, "Chance that a promise is wrong.", minimum=1e-15, maximum=0.5)
    settling: float = setting(
        10.0,
        "Time that the loop takes to learn after each start. No promise covers it.",
        unit="s",
        minimum=0,
        maximum=1e6,
    )


class Measured(NamedTuple):
    """One signal in a run, beside its promise."""

    quantile: float  # of its size, at the promised share
    outside: float  # the share of its samples outside the promise


def promise_from_recording(
    runs: Sequence[ArrayLike], dt: float, labels: Sequence[str], **settings: float
) -> "RecordedPromise":
    """Return a bound on the size of each signal of a loop, from runs of that loop.

    Each run is (n, signals), sampled every `dt` seconds from the loop's start. A label is "NAME" or
    "NAME [unit]". The settings are `share`, `delta` and `settling`.
    """
    return RecordedPromise(runs, dt, labels, RecordedPromiseSettings.from_mapping(settings))


def split_label(label: str) -> tuple[str, str]:
    """Return the name and the unit of "NAME [unit]". The unit of "NAME" is empty."""
    match = re.fullmatch(r"(.+) \[([^\[\]]*)\]", label)
    return (match[1], match[2]) if match else (label, "")


class RecordedPromise:
    """`promises` gives, by name, the size that a signal keeps to in `promise_share` of samples."""

    def __init__(
        self,
        runs: Sequence[ArrayLike],
        dt: float,
        labels: Sequence[str],
        settings: RecordedPromiseSettings,
    ) -> None:
        if not 1e-9 < dt < 1e9:
            raise InputError(f"dt must be a positive number of seconds, not {dt!r}")
        self.dt, self.labels, self.settings = float(dt), list(labels), settings
        self.units = dict(map(split_label, self.labels))
        if not self.units or len(self.units) < len(self.labels):
            raise InputError("name each signal, and none twice")
        given = [self._checked(run) for run in runs] or [np.empty((0, len(self.labels)))]
        if sum(run.size for run in given) > MAX_VALUES:
            raise InputError(f"the recording is over the limit of {MAX_VALUES:,} values")
        self._stored = _packed(np.vstack(given)) | {"runs": np.array(list(map(len, given)))}
        self.settling_samples = round(settings.settling / dt)
        self.settled = [run[self.settling_samples :] for run in _unpacked(self._stored)]
        self.promised = self._make_promises()
        self.promises, self.promise_share = dict(self.promised.bounds), self.promised.share or 0.0

    def _checked(self, run: ArrayLike) -> Array:
        return finite_array("each run", run, (None, len(self.labels)))

    def _make_promises(self) -> Promises:
        asked, stretches = self.settings, self.settled
        shortest = max(math.ceil(round(SHORTEST_BLOCK / self.dt, 1)), FEWEST_BLOCK_SAMPLES)
        block = independent_block(stretches, asked.share, asked.delta, shortest)
        sizes = np.abs(cut(stretches, block))
        blocks, wanted = sizes.shape[1], blocks_needed(asked.share, asked.delta)
        share = supported_share(asked.share, blocks, asked.delta)
        if share is None:
            raise InputError(
                f"the recording is too short for a promise: it has "
                f"{sum(map(len, stretches)) * self.dt:.3g} s once the first {asked.settling:g} s "
                f"of each run are left out. {self._lacking(block, blocks, wanted)}"
            )
        bounds = [quantile_bound(each, share, asked.delta) for each in sizes]
        return Promises(dict(zip(self.units, bounds, strict=True)), share, block, blocks, wanted)

    def monitor(self, alpha: float = 0.01) -> PromiseMonitor:
        """Return a new monitor, whose chance of ever saying "broken" wrongly is at most `alpha`."""
        return PromiseMonitor(self.promised, self.settling_samples, alpha)

    def columns(self, labels: Sequence[str], dt: float, path: PathLike) -> NDArray[np.intp]:
        """Return where each promised signal is among a loop's, or refuse another loop."""
        ours = dict(map(split_label, labels))
        for name, unit in self.units.items():
            if name not in ours or (unit and ours[name] not in (unit, "")):
                raise InputError(
                    f"promise {path} is about {name} {unit}".rstrip()
                    + f", and this loop has {', '.join(labels)}: make it again"
                )
        if abs(self.dt / dt - 1) > _DT_TOLERANCE:
            raise InputError(
                f"promise {path} is about a loop with a period of {self.dt:.3g} s, and this "
                f"one has {dt:g} s: make it again"
            )
        return np.array([list(ours).index(name) for name in self.units])

    def compare(self, run: ArrayLike) -> dict[str, Measured]:
        """Measure each signal in another run (n, signals), which starts with the loop."""
        sizes = np.abs(self._checked(run)[self.settling_samples :])
        if not len(sizes):
            raise InputError(f"the run ends within its first {self.settings.settling:g} s")
        return {
            name: Measured(float(np.quantile(z, self.promise_share)), float(np.mean(z > bound)))
            for (name, bound), z in zip(self.promises.items(), sizes.T, strict=True)
        }

    def sentences(self) -> list[str]:
        """Return each promise in words."""
        return [
            promise_sentence(name, bound, self.units[name], self.promise_share, self.settings.delta)
            for name, bound in self.promises.items()
        ]

    def notes(self) -> list[str]:
        """Return what the promises assume, and what a better one would need."""
        _, _, block, blocks, wanted, _ = self.promised
        notes = [
            f"That is for the loop that made these {amount(blocks * block * self.dt, 's')} of "
            f"recording, from {self.settings.settling:g} s after its start. It assumes that the "
            "robot, the controller's settings, the loads and the mix of motions and rest stay like "
            "the recorded ones, and that the signals forget within "
            f"{amount(block * self.dt, 's')}. It covers no change of load, and is no proof of "
            "stability. Each promise has that confidence by itself."
        ]
        if resting := [name for name, bound in self.promises.items() if not bound]:
            notes.append(f"{', '.join(resting)} stayed at zero: any motion will break the promise.")
        if blocks < wanted:
            notes.append(self._lacking(block, blocks, wanted))
        return notes

    def _lacking(self, block: int, blocks: int, wanted: int) -> str:
        return (
            f"A promise for {percent(self.settings.share)} of samples needs about "
            f"{math.ceil((wanted - blocks) * block * self.dt):,} s more: {wanted:,} blocks of "
            f"{amount(block * self.dt, 's')}, where there are {blocks:,}. Blocks are long if the "
            "work changes slowly, or if the loop was still learning: then raise settling."
        )

    def summary(self) -> dict[str, Any]:
        """Return the promises as plain values."""
        return {
            "promises": dict(self.promises),
            "promise_share": self.promise_share,
            "units": dict(self.units),
            "delta": self.settings.delta,
            "settling": self.settings.settling,
            "dt": self.dt,
            "block_samples": self.promised.block,
            "blocks": self.promised.blocks,
        }

    def save(self, path: PathLike) -> None:
        """Write the promises and their recording, atomically."""
        metadata = {"labels": self.labels, "settings": vars(self.settings), **self.summary()}
        save_archive(path, KIND, FORMAT_VERSION, metadata, self._stored)

    @classmethod
    def load(cls, path: PathLike) -> "RecordedPromise":
        """Read a file, make its promises again, and refuse it unless the two agree."""
        metadata, arrays = load_archive(path, KIND, FORMAT_VERSION)
        try:
            settings = RecordedPromiseSettings.from_mapping(metadata["settings"])
            promise = cls(_unpacked(arrays), metadata["dt"], metadata["labels"], settings)
            if any(metadata[key] != value for key, value in promise.summary().items()):
                raise InputError("it states promises that its recording does not give")
        except InputError as error:
            raise InputError(f"promise {path} is refused: {error}") from None
        except (KeyError, TypeError, ValueError, IndexError, OverflowError) as error:
            raise InputError(f"promise {path} is damaged: {error!r}") from None
        return promise


def _packed(values: Array) -> dict[str, NDArray[Any]]:
    """Return values (n, signals) in 16 bits each, rounded away from zero so no bound shrinks.

    That adds under 0.1% to all but those a billion times smaller than their signal's largest.
    """
    exponents = np.frexp(np.nextafter(np.abs(values).max(axis=0, initial=0.0), 0))[1] - 15
    exact = np.ldexp(values, -exponents)
    short = exact.astype(np.float16)
    outwards = np.nextafter(short, np.copysign(np.float16(np.inf), short))
    return {"values": np.where(np.abs(short) < np.abs(exact), outwards, short), "scale": exponents}


def _unpacked(stored: dict[str, NDArray[Any]]) -> list[Array]:
    values = np.ldexp(stored["values"].astype(float), stored["scale"])
    return np.split(values, stored["runs"].cumsum()[:-1])
