"""What MCAP, sqlite3 and ROS 1 files have in common."""

import bz2
import sqlite3
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from lz4.frame import LZ4FrameDecompressor

from ct_adapt.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_RECORD_BYTES = 256 * 2**20
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_DECOMPRESSORS: dict[str, Any] = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}
DAMAGE = (
    *(ValueError, KeyError, IndexError, TypeError, OverflowError, EOFError, struct.error),
    *(sqlite3.DatabaseError, zstd.ZstdError, RuntimeError, OSError),  # lz4's and bz2's are the last
)

Record = tuple[int, int, bytes]  # channel, receive time in ns, serialised message


@dataclass
class Channel:
    """One publisher's messages. `encoding` is cdr or ros1; `definition` may be empty."""

    topic: str
    type: str
    encoding: str
    definition: str
    count: int = 0


class Container(ABC):
    """One file of a bag. Where `is_cut`, it is read as far as it goes; other damage is refused."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        self.name = name
        self.channels: dict[int, Channel] = {}
        self.is_cut = False
        try:
            self._read_index()
        except DAMAGE as error:
            raise self._damaged(error) from None
        if self.is_cut or not any(channel.count for channel in self.channels.values()):
            for channel, _, _ in self.records(None):
                self.channels[channel].count += 1

    def records(self, channels: Collection[int] | None) -> Iterator[Record]:
        """Yield the messages of these channels, or of all, in the order they were written."""
        try:
            yield from self._records(self.channels if channels is None else channels)
        except DAMAGE as error:
            if not self.is_cut:
                raise self._damaged(error) from None

    @abstractmethod
    def _read_index(self) -> None:
        """Set `is_cut`, and the channels and their counts if the file lists them."""

    @abstractmethod
    def _records(self, channels: Collection[int]) -> Iterator[Record]:
        """Yield the messages, and add each channel to `self.channels` when it is first met."""

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"bag {self.name} is damaged: {error}")


def read_block(file: BinaryIO, size: int) -> bytes:
    """Read a record of a declared size; fewer bytes come back at the end of the file."""
    _check_size(size)
    return file.read(size)


def inflate(compression: str, data: bytes, size: int = MAX_RECORD_BYTES) -> bytes:
    """Decompress to `size` bytes at most. Data that were cut short give what they can."""
    _check_size(size)
    if compression in ("", "none"):
        return data
    if compression not in _DECOMPRESSORS:
        raise ValueError(f"its compression {compression[:20]!r} is unknown")
    return bytes(_DECOMPRESSORS[compression]().decompress(data, max_length=size))


def _check_size(size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"a record is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
