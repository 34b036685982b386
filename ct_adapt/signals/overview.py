"""The number of samples, rate and range of every signal in a recording."""

import math
from dataclasses import dataclass, field

import numpy as np

from ct_adapt.signals.messages import Reading
from ct_adapt.signals.source import Recording
from ct_adapt.signals.stamps import SECOND

_BUFFERED_VALUES = 2**17
_STAMPS_FOR_THE_RATE = 1000


@dataclass
class SignalOverview:
    """One signal. `low` and `high` are over its finite values."""

    name: str
    count: int = 0
    not_finite: int = 0
    low: float = math.inf
    high: float = -math.inf
    first_stamps_ns: list[int] = field(default_factory=list)

    @property
    def rate(self) -> float:
        """The rate in Hz, from the median period of the first samples; 0 if unknown."""
        periods = np.diff(self.first_stamps_ns)
        return SECOND / float(np.median(periods[periods > 0])) if (periods > 0).any() else 0.0


def overview(recording: Recording, progress: bool = False) -> list[SignalOverview]:
    """Read the whole recording once."""
    signals = {name: SignalOverview(name) for name in recording.signals()}
    buffers: dict[tuple[str, ...], list[Reading]] = {}
    buffered = 0
    for reading in recording.readings_in_any_order(list(signals), progress) if signals else ():
        buffers.setdefault(reading.signals, []).append(reading)
        buffered += len(reading.values) + 1
        if buffered > _BUFFERED_VALUES:
            _take(buffers, signals)
            buffered = 0
    _take(buffers, signals)
    return list(signals.values())


def _take(
    buffers: dict[tuple[str, ...], list[Reading]], signals: dict[str, SignalOverview]
) -> None:
    for names, readings in buffers.items():
        columns = np.array([reading.values for reading in readings]).T
        stamps_ns = [reading.stamp_ns for reading in readings[:_STAMPS_FOR_THE_RATE]]
        for name, column in zip(names, columns, strict=True):
            signal, finite = signals[name], column[np.isfinite(column)]
            signal.count += len(column)
            signal.not_finite += len(column) - len(finite)
            signal.low = float(finite.min(initial=signal.low))
            signal.high = float(finite.max(initial=signal.high))
            if len(stamps_ns) > len(signal.first_stamps_ns):
                signal.first_stamps_ns = stamps_ns
    buffers.clear()
