"""What every kind of recording offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from ct_adapt.errors import InputError, unknown_name
from ct_adapt.signals.messages import Reading


class Recording(ABC):
    """A bag or a CSV file. `notices` holds what the user should know about it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notices: list[str] = []

    @abstractmethod
    def signals(self) -> list[str]:
        """Return the names of the signals."""

    @abstractmethod
    def readings(self, signals: Sequence[str], progress: bool = False) -> Iterator[Reading]:
        """Stream the readings of these signals in recorded order, under the names as given."""

    def readings_in_any_order(
        self, signals: Sequence[str], progress: bool = False
    ) -> Iterator[Reading]:
        """Do as `readings`, where the order between topics does not matter."""
        return self.readings(signals, progress)

    def unknown_signal(self, signal: str) -> InputError:
        """Return the error for a signal of which the recording has no value."""
        known = self.signals()
        if signal in known:
            return InputError(f"{self.path} holds no value of {signal!r}")
        return InputError(f"{self.path}: {unknown_name('signal', signal, known)}")

    def _progress_bar(self, total: int, unit: str, shown: bool) -> "tqdm[None]":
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

    def _notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
