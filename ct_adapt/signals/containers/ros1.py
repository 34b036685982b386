"""ROS 1 bags, format 2.0. A record is a header of `name=value` fields, and then its data.

rosbags refuses a bag with no index, which is what a killed recorder leaves. It also holds an index
entry for every message in memory, and inflates a chunk to any size.
"""

import io
import os
import struct
from collections.abc import Collection, Iterator
from typing import BinaryIO

from ct_adapt.signals.containers.base import (
    MAX_RECORD_BYTES,
    Channel,
    Container,
    Record,
    inflate,
    read_block,
)

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\x02", b"\x05", b"\x06", b"\x07"


class Ros1File(Container):
    """A ROS 1 bag, with or without its index."""

    def _read_index(self) -> None:
        with self.path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(len(MAGIC))
            header, _ = next(_split(file), ({}, b""))
            if header.get(b"encryptor"):
                raise ValueError("it is encrypted")
            index_start, self._chunks = (
                _number(header[b"index_pos"]),
                _number(header[b"chunk_count"]),
            )
            counts = []
            if 0 < index_start <= size:
                file.seek(index_start)
                try:
                    for fields, data in _split(file):
                        if fields[b"op"] == _CONNECTION:
                            self._declare(fields, data)
                        elif fields[b"op"] == _CHUNK_INFO:
                            counts.append(data)
                except EOFError:
                    counts = []
            self.is_cut = not 0 < index_start <= size or len(counts) < self._chunks
            for data in [] if self.is_cut else counts:
                for channel, count in struct.iter_unpack("<II", data):
                    self.channels[channel].count += count

    def _records(self, channels: Collection[int]) -> Iterator[Record]:
        with self.path.open("rb") as file:
            file.seek(len(MAGIC))
            outer_records, chunks = _split(file), 0
            while (self.is_cut or chunks < self._chunks) and (outer := next(outer_records, None)):
                is_chunk = outer[0][b"op"] == _CHUNK
                chunks += is_chunk
                for fields, data in self._open_chunk(file, *outer) if is_chunk else [outer]:
                    if fields[b"op"] == _CONNECTION:
                        self._declare(fields, data)
                    elif fields[b"op"] == _MESSAGE and _number(fields[b"conn"]) in channels:
                        seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                        yield _number(fields[b"conn"]), seconds * 10**9 + nanoseconds, data
        if chunks < self._chunks:
            raise EOFError("it holds fewer chunks than it declares")

    def _open_chunk(
        self, file: BinaryIO, fields: dict[bytes, bytes], data: bytes
    ) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
        size = _number(fields[b"size"])
        if not data and self.is_cut:  # the recorder fills in the sizes when it closes a chunk
            size = MAX_RECORD_BYTES // 4
            data = file.read(size)
        block = inflate(fields[b"compression"].decode(), data, size)
        if len(block) != size and not self.is_cut:
            raise ValueError("a chunk is not of the size that it declares")
        return _split(io.BytesIO(block))

    def _declare(self, fields: dict[bytes, bytes], data: bytes) -> None:
        if _number(fields[b"conn"]) not in self.channels:
            details = _fields(data)
            self.channels[_number(fields[b"conn"])] = Channel(
                fields[b"topic"].decode(),
                details[b"type"].decode(),
                "ros1",
                details[b"message_definition"].decode(errors="replace"),
            )


def _split(file: BinaryIO) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """Yield each record's fields and data. Only a chunk may come cut short."""
    while head := file.read(4):
        header = read_block(file, _number(head))
        length = file.read(4)
        if len(length) < 4:
            raise EOFError("a record runs past the end of the file")
        fields, data = _fields(header), read_block(file, _number(length))
        if fields[b"op"] != _CHUNK and len(data) < _number(length):
            raise EOFError("a record runs past the end of the file")
        yield fields, data


def _fields(header: bytes) -> dict[bytes, bytes]:
    fields, end = {}, 0
    while end < len(header):
        start = end + 4
        end = start + _number(header[end:start])
        name, value = header[start:end].split(b"=", 1)
        fields[name] = value
    return fields


def _number(little_endian: bytes) -> int:
    return int.from_bytes(little_endian, "little")
