"""What every kind of recording offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ct_adapt.errors import InputError, unknown_name
from ct_adapt.signals.batches import Batch, one_by_one
from ct_adapt.signals.messages import Reading


class Recording(ABC):
    """A bag, a CSV file, or several. `notices` holds what the user should know about it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notices: list[str] = []
        self.uses_time_option = False  # whether it has a column or field that --time names
        self.left_out: set[str] = set()  # signals that `survey` found not to be one series

    @abstractmethod
    def signals(self) -> list[str]:
        """Return the names of the signals."""

    @abstractmethod
    def may_hold(self, signal: str) -> bool:
        """Say whether this is where to look for a signal. `require` says if it has a value."""

    @abstractmethod
    def read(
        self, signals: Sequence[str], progress: bool = False, survey: bool = False
    ) -> Iterator[Batch | Reading]:
        """Stream these signals under the names as given, in the order received.

        A `survey` keeps no order between topics, which is faster, and takes text in a cell for NaN.
        """

    def survey(self, progress: bool = False) -> Iterator[Batch | Reading]:
        """Stream every signal, in no order between topics."""
        signals = self.signals()
        return self.read(signals, progress, survey=True) if signals else iter(())

    def readings(self, signals: Sequence[str], progress: bool = False) -> Iterator[Reading]:
        """Do as `read`, one reading at a time."""
        return one_by_one(self.read(signals, progress))

    def require(self, signals: Sequence[str]) -> None:
        """Refuse a signal that has no value. This reads only until each has had one."""
        missing = dict.fromkeys(signals)
        for item in self.read(signals, survey=True):
            for signal in item.signals:
                missing.pop(signal, None)
            if not missing:
                return
        raise self.unknown_signal(next(iter(missing)))

    def unknown_signal(self, signal: str) -> InputError:
        """Return the error for a signal of which the recording has no value."""
        known = self.signals()
        if signal in known:
            return InputError(f"{self.path} holds no value of {signal!r}")
        return InputError(f"{self.path}: {unknown_name('signal', signal, known)}")

    def _progress_bar(self, total: int, unit: str, shown: bool) -> "tqdm[Any]":
        """Return a bar that appears only on a terminal."""
        hidden = None if shown else True
        return tqdm(
            desc=self.path.name,
            total=total,
            unit=unit,
            unit_scale=True,
            leave=False,
            disable=hidden,
        )

    def notice(self, text: str) -> None:
        """Add a text to `notices`, once."""
        if text not in self.notices:
            self.notices.append(text)
