"""The sqlite3 files of ROS 2 bags.

rosbags refuses a database that was cut short, sorts the runs of a reset simulation into each
other, and loads a message of any size.
"""

import sqlite3
import struct
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

from ct_adapt.signals.containers.base import MAX_RECORD_BYTES, Channel, Container, Record

MAGIC = b"SQLite format 3\0"


def torn_bytes(path: Path) -> int:
    """Return the size of a last page that is not whole. SQLite would fill it up with zeros."""
    return path.stat().st_size % _pages(path)[0]


def _pages(path: Path) -> tuple[int, int]:
    """Return the size and number of the pages that the header declares."""
    with path.open("rb") as file:
        page_size, pages = struct.unpack(">16xH10xI", file.read(32).ljust(32, b"\0"))
    return 65536 if page_size <= 1 else page_size, pages


class SqliteFile(Container):
    """A `.db3` file of any schema version. It is never written to."""

    def _connect(self) -> "closing[sqlite3.Connection]":
        connection = sqlite3.connect(f"{self.path.resolve().as_uri()}?immutable=1", uri=True)
        connection.execute("PRAGMA writable_schema = ON")  # else a short file does not open at all
        return closing(connection)

    def _read_index(self) -> None:
        page_size, pages = _pages(self.path)
        self.is_cut = self.path.stat().st_size < pages * page_size
        with self._connect() as database:
            query = "SELECT name FROM sqlite_master WHERE type = 'table'"
            tables = {name for (name,) in database.execute(query)}
            if not {"topics", "messages"} <= tables:
                raise ValueError("it is a database with no tables of topics and messages")
            definitions = {}
            if "message_definitions" in tables:
                query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
                definitions = dict(database.execute(query))
            query = "SELECT id, name, type, serialization_format FROM topics"
            for number, *texts in database.execute(query):
                topic, type_name, encoding = map(str, texts)
                definition = str(definitions.get(type_name) or "")
                self.channels[int(number)] = Channel(topic, type_name, encoding, definition)
            if not self.is_cut:
                query = "SELECT topic_id FROM messages NOT INDEXED"
                for (number,) in database.execute(query):
                    self.channels[number].count += 1

    def _records(self, channels: Collection[int]) -> Iterator[Record]:
        numbers = ",".join(str(int(number)) for number in channels)
        query = (
            "SELECT topic_id, timestamp,"
            f" CASE WHEN length(data) <= {MAX_RECORD_BYTES} THEN data END"
            f" FROM messages NOT INDEXED WHERE topic_id IN ({numbers})"
        )
        with self._connect() as database:
            for channel, received_ns, data in database.execute(query):
                if not (isinstance(data, bytes) and isinstance(received_ns, int)):
                    raise ValueError(
                        f"a message is unreadable or over {MAX_RECORD_BYTES >> 20} MiB"
                    )
                yield channel, received_ns, data
