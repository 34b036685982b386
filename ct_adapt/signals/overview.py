"""The number of samples, rate and range of every signal in a recording."""

import math
from dataclasses import dataclass, field

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.signals.batches import Batch, Integers
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.source import Recording
from ct_adapt.signals.stamps import SECOND

MAX_SIGNALS = 20_000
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
    signals = {name: SignalOverview(name) for name in recording.signals()[:MAX_SIGNALS]}
    loose: dict[tuple[str, ...], list[Reading]] = {}  # readings that came one by one
    size = 0
    for item in recording.survey(progress):
        if isinstance(item, Batch):
            _take(signals, item.signals, item.stamp_ns, item.values)
            continue
        loose.setdefault(item.signals, []).append(item)
        size += len(item.values) + 1
        if size > _BUFFERED_VALUES:
            _take_loose(signals, loose)
            size = 0
    _take_loose(signals, loose)
    if len(signals) >= MAX_SIGNALS:
        recording.notices.append(f"only the first {MAX_SIGNALS:,} signals are listed")
    return [signal for signal in signals.values() if signal.name not in recording.left_out]


def _take_loose(
    signals: dict[str, SignalOverview], loose: dict[tuple[str, ...], list[Reading]]
) -> None:
    for names, readings in loose.items():
        stamps_ns, _, values, _, _ = zip(*readings, strict=True)
        _take(signals, names, np.array(stamps_ns), np.array(values))
    loose.clear()


def _take(
    signals: dict[str, SignalOverview], names: tuple[str, ...], stamps_ns: Integers, values: Array
) -> None:
    is_finite = np.isfinite(values)
    lows = values.min(axis=0, where=is_finite, initial=math.inf).tolist()
    highs = values.max(axis=0, where=is_finite, initial=-math.inf).tolist()
    faults = (~is_finite).sum(axis=0).tolist()
    for name, low, high, not_finite in zip(names, lows, highs, faults, strict=True):
        if name not in signals:
            if len(signals) >= MAX_SIGNALS:
                continue
            signals[name] = SignalOverview(name)
        signal = signals[name]
        signal.count += len(values)
        signal.not_finite += not_finite
        signal.low, signal.high = min(signal.low, low + 0.0), max(signal.high, high + 0.0)  # no -0
        room = _STAMPS_FOR_THE_RATE - len(signal.first_stamps_ns)
        signal.first_stamps_ns += stamps_ns[:room].tolist()
