"""MCAP files (mcap.dev/spec). A record is an opcode, a 64-bit length and its content.

rosbags reads nothing of a file that was cut short, and sorts the runs of a reset simulation into
each other. The `mcap` package loses the chunk that the cut runs through, and has no rosdep key.
Both inflate a chunk to whatever size it declares.
"""

import os
import struct
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from ct_adapt.signals.containers.base import Channel, Container, Record, inflate, read_block

MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _STATISTICS, _DATA_END = 2, 3, 4, 5, 6, 11, 15
_FOOTER_BYTES = 29
_RECORD_HEAD = struct.Struct("<BQ")
_MESSAGE_HEAD = struct.Struct("<H4xq8x")  # channel, log time


class McapFile(Container):
    """An MCAP file, chunked or not, with or without its summary."""

    def __init__(self, path: Path, name: str) -> None:
        self._schemas: dict[int, tuple[str, str]] = {0: ("", "")}
        super().__init__(path, name)

    def _read_index(self) -> None:
        with self.path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _FOOTER_BYTES - len(MAGIC)))
            tail = file.read()
            self.is_cut = not (tail[0] == _FOOTER and tail.endswith(MAGIC))
            summary_start = 0 if self.is_cut else struct.unpack_from("<Q", tail, 9)[0]
            if not summary_start:
                return
            file.seek(summary_start)
            counts: dict[int, int] = {}
            for opcode, content in _top_level(file, (_SCHEMA, _CHANNEL, _STATISTICS)):
                if opcode == _STATISTICS:
                    counts = dict(struct.iter_unpack("<HQ", _sized(content, 42)[0]))
                elif opcode == _SCHEMA or _ids(content)[1] in self._schemas:
                    self._declare(opcode, content)
            if counts.keys() <= self.channels.keys():
                for channel, count in counts.items():
                    self.channels[channel].count = count

    def _records(self, channels: Collection[int]) -> Iterator[Record]:
        read_head, read_message = _RECORD_HEAD.unpack_from, _MESSAGE_HEAD.unpack_from
        with self.path.open("rb") as file:
            file.seek(len(MAGIC))
            for opcode, content in _top_level(file, (_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK)):
                if opcode == _CHUNK:
                    block = self._inflate_chunk(content)
                else:
                    block = _RECORD_HEAD.pack(opcode, len(content)) + content
                end, size = 0, len(block)
                while end < size:
                    opcode, length = read_head(block, end)
                    start = end + 9
                    end = start + length
                    if end > size:
                        raise EOFError("a record runs past the end of its chunk")
                    if opcode == _MESSAGE:
                        channel, received_ns = read_message(block, start)
                        if channel in channels:
                            yield channel, received_ns, block[start + 22 : end]
                    elif opcode in (_SCHEMA, _CHANNEL):
                        self._declare(opcode, block[start:end])
                    elif opcode == 0:
                        raise ValueError("a chunk holds zeros in place of a record")

    def _inflate_chunk(self, content: bytes) -> bytes:
        size, checksum = struct.unpack_from("<QI", content, 16)
        compression, position = _sized(content, 28)
        (stored_size,) = struct.unpack_from("<Q", content, position)
        stored = content[position + 8 : position + 8 + stored_size]
        block = inflate(compression.decode(), stored, size)
        is_whole = len(stored) == stored_size or not self.is_cut
        if is_whole and (len(block) != size or (checksum and zlib.crc32(block) != checksum)):
            raise ValueError("a chunk does not match its size or checksum")
        return block

    def _declare(self, opcode: int, content: bytes) -> None:
        number, schema = _ids(content)
        if opcode == _SCHEMA:
            name, position = _sized(content, 2)
            _, position = _sized(content, position)
            definition = _sized(content, position)[0].decode(errors="replace")
            self._schemas[number] = name.decode(), definition
        elif number not in self.channels:
            topic, position = _sized(content, 4)
            encoding = _sized(content, position)[0].decode()
            type_name, definition = self._schemas[schema]
            self.channels[number] = Channel(topic.decode(), type_name, encoding, definition)


def _top_level(file: BinaryIO, wanted: Collection[int]) -> Iterator[tuple[int, bytes]]:
    """Yield the wanted records up to the end of the section. Only a chunk may come cut short."""
    while True:
        opcode, length = _RECORD_HEAD.unpack(file.read(_RECORD_HEAD.size))
        if opcode in (_FOOTER, _DATA_END):
            return
        if opcode == 0:
            raise ValueError("it holds zeros in place of a record")
        if opcode not in wanted:
            file.seek(length, os.SEEK_CUR)
            continue
        content = read_block(file, length)
        if len(content) < length and opcode != _CHUNK:
            raise EOFError("a record runs past the end of the file")
        yield opcode, content


def _ids(content: bytes) -> tuple[int, ...]:
    return struct.unpack_from("<HH", content)


def _sized(content: bytes, position: int) -> tuple[bytes, int]:
    """Return the bytes that follow a 32-bit length, and the position after them."""
    end = position + 4 + struct.unpack_from("<I", content, position)[0]
    if end > len(content):
        raise EOFError("a field runs past the end of its record")
    return content[position + 4 : end], end
