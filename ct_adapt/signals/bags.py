"""ROS 2 and ROS 1 bags, whole or cut short, read with no ROS installed."""

import os
import re
import shutil
import sqlite3
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rosbags.typesys.store import Typestore

from ct_adapt.errors import InputError, unknown_name
from ct_adapt.signals.batches import merge_by_receive_time
from ct_adapt.signals.byte_layout import MAX_ITEMS, ByteLayout
from ct_adapt.signals.containers import mcap, ros1, sqlite
from ct_adapt.signals.containers.base import DAMAGE, ZSTD_MAGIC, Channel, Container, inflate, zstd
from ct_adapt.signals.definitions import VERSIONS, ros2_name, typestore_for
from ct_adapt.storage import PathLike, read_yaml

MAX_COMPRESSION_RATIO = 1000  # of a compressed file, beyond its first 256 MiB
_CONTAINERS: dict[bytes, type[Container]] = {
    mcap.MAGIC: mcap.McapFile,
    ros1.MAGIC: ros1.Ros1File,
    sqlite.MAGIC: sqlite.SqliteFile,
}
_STORAGE_FILE = re.compile(r"[^.].*\.(mcap|db3|bag|bag\.active)(\.zstd)?", re.IGNORECASE)

Stored = tuple[Channel, int, bytes]  # with the receive time in ns


def is_bag(path: Path) -> bool:
    """Say whether a path is meant as a bag, by its name or its first bytes."""
    if path.is_dir():
        return any(_STORAGE_FILE.fullmatch(file.name) for file in path.iterdir())
    if path.name == "metadata.yaml" or _STORAGE_FILE.fullmatch(path.name):
        return True
    return path.is_file() and _head(path).startswith((*_CONTAINERS, ZSTD_MAGIC))


def open_bag(path: PathLike) -> "Bag":
    """Open a bag's folder, or one of its files."""
    return Bag(Path(path))


class Bag:
    """A bag. `topics` gives each topic's type, and `counts` its number of messages."""

    def __init__(self, path: Path) -> None:
        self.path = path.parent if path.name == "metadata.yaml" else path
        self.notices: list[str] = []
        self._files = [file for part in self._parts() if (file := self._open(part))]
        self._versions: dict[tuple[str, str], int] = {}  # of the types that it does not define
        self.topics: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        for file in self._files:
            for channel in file.channels.values():
                self.topics.setdefault(channel.topic, ros2_name(channel.type))
                self.counts[channel.topic] += channel.count
            if file.is_cut:
                count = sum(channel.count for channel in file.channels.values())
                self.notices.append(
                    f"{file.name} was cut short: read {count:,} messages up to the cut"
                )
        if not +self.counts:
            cause = "".join(f"; {notice}" for notice in self.notices)
            raise InputError(f"bag {path} holds no messages{cause}")

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Yield topic, receive time in ns and decoded message, in the order received."""
        for channel, received_ns, data in self.in_received_order(topics):
            yield channel.topic, received_ns, self.decode(channel, data)

    def raw_messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Do as `messages`, but yield the CDR bytes that ROS 2 would send."""
        for channel, received_ns, data in self.in_received_order(topics):
            if channel.encoding == "ros1":
                data = bytes(self._convert(Typestore.ros1_to_cdr, channel, data))
            yield channel.topic, received_ns, data

    def decode(self, channel: Channel, data: bytes) -> Any:
        """Return the message in `data`."""
        is_ros1 = channel.encoding == "ros1"
        decode = Typestore.deserialize_ros1 if is_ros1 else Typestore.deserialize_cdr
        return self._convert(decode, channel, data)

    def in_written_order(self, topics: Collection[str]) -> Iterator[Stored]:
        """Yield the stored messages of these topics, in one pass over the files."""
        for topic in topics:
            if topic not in self.topics:
                raise unknown_name("topic", topic, self.topics)
        for file in self._files:
            wanted = {n: c for n, c in file.channels.items() if c.topic in topics and c.count}
            for number, received_ns, data in file.records(wanted) if wanted else ():
                channel = wanted[number]
                if data[:4] == ZSTD_MAGIC and channel.encoding == "cdr":
                    data = self._inflate_message(data)
                yield channel, received_ns, data

    def in_received_order(self, topics: Collection[str]) -> Iterator[Stored]:
        """Yield the stored messages of these topics, merged by receive time."""
        return merge_by_receive_time([self.in_written_order([topic]) for topic in topics], 1)

    def layout(self, channel: Channel, data: bytes) -> ByteLayout:
        """Return where the numbers lie in a message."""
        return _layout(channel, data, self._version(channel, data))

    def _convert(self, convert: Any, channel: Channel, data: bytes) -> Any:
        if channel.encoding not in ("cdr", "ros1"):
            raise InputError(f"{channel.topic} is stored as {channel.encoding!r}, not as ROS does")
        type_name, version = ros2_name(channel.type), self._version(channel, data)
        ros2_header = convert is Typestore.ros1_to_cdr
        store = typestore_for(type_name, channel.definition, channel.encoding, version, ros2_header)
        try:
            if len(data) > MAX_ITEMS:
                self.layout(channel, data)  # refuses one that would decode to gigabytes
            try:
                return convert(store, data, type_name)
            except Exception:  # rosbags refuses more than three bytes of padding
                layout = self.layout(channel, data)
                if not 0 < len(data) - layout.size <= layout.most_padding:
                    raise
                return convert(store, data[: layout.size], type_name)
        except Exception as error:  # from code that rosbags generates
            cause = f"a message on {channel.topic} is no {type_name} ({error!s:.200})"
            if not channel.definition:
                cause += ", or its type has changed: source the workspace that recorded it"
            raise InputError(f"bag {self.path} is damaged: {cause}") from None

    def _version(self, channel: Channel, data: bytes) -> int:
        """Return the first of `VERSIONS` in which a type fits its topic's first message."""
        if channel.definition:
            return 0
        key = channel.topic, channel.type
        if key not in self._versions:
            fitting = (v for v in range(len(VERSIONS)) if _fits(channel, data, v))
            self._versions[key] = next(fitting, 0)
        return self._versions[key]

    def _inflate_message(self, data: bytes) -> bytes:
        try:
            return inflate("zstd", data)
        except DAMAGE as error:
            raise InputError(f"bag {self.path} is damaged: {error}") from None

    def _parts(self) -> list[Path]:
        """Return the files of the bag, in order."""
        if self.path.is_file():
            return [self.path]
        if not self.path.is_dir():
            raise InputError(f"bag {self.path} not found")
        names = {p.name for p in self.path.iterdir() if p.is_file()}
        found = {name for name in names if _STORAGE_FILE.fullmatch(name)}
        if not found:
            raise InputError(f"{self.path} is no bag: it holds no .mcap, .db3 or .bag file")
        listed = self._listed_parts()
        if listed & found:
            if absent := sorted(listed - found):
                self.notices.append(f"the bag lacks {', '.join(absent)}: read the rest")
            found &= listed
        elif len({re.sub(r"_\d+\..*", "", name) for name in found}) > 1:
            raise InputError(f"{self.path} holds several bags; name one, such as {min(found)}")
        found -= {f"{name}.zstd" for name in found}  # its compression was interrupted
        return [self.path / name for name in sorted(found, key=_natural_order)]

    def _listed_parts(self) -> set[str]:
        try:
            metadata = read_yaml(self.path / "metadata.yaml", "metadata")
            return {
                Path(p).name for p in metadata["rosbag2_bagfile_information"]["relative_file_paths"]
            }
        except (InputError, KeyError, TypeError):
            self.notices.append("the bag has no usable metadata.yaml: read its files directly")
            return set()

    def _open(self, path: Path) -> Container | None:
        name = str(path)
        if path.stat().st_size == 0:
            self.notices.append(f"{name} is empty")
            return None
        if _head(path).startswith(ZSTD_MAGIC):
            path = self._inflate_file(path)
        if _head(path).startswith(sqlite.MAGIC):
            path = self._mend_database(path)
        for magic, container in _CONTAINERS.items():
            if _head(path).startswith(magic):
                return container(path, name)
        raise InputError(f"bag {name} is damaged, or is not an MCAP, sqlite3 or ROS 1 file")

    def _scratch_path(self) -> Path:
        folder = tempfile.mkdtemp(prefix="ct_adapt_")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder, "storage")

    def _inflate_file(self, path: Path) -> Path:
        scratch = self._scratch_path()
        limit = max(MAX_COMPRESSION_RATIO * path.stat().st_size, 2**28)
        try:  # after an EOFError the container finds that it was cut short
            with zstd.open(path) as source, scratch.open("wb") as copy, suppress(EOFError):
                while block := source.read1(2**20):
                    if copy.write(block) and copy.tell() > limit:
                        raise InputError(f"bag {path} inflates over {MAX_COMPRESSION_RATIO} times")
        except zstd.ZstdError as error:
            raise InputError(f"bag {path} is damaged: {error}") from None
        return scratch

    def _mend_database(self, path: Path) -> Path:
        """Drop a torn last page, and merge the journal of a killed recorder, both in a copy."""
        torn, journal = sqlite.torn_bytes(path), Path(f"{path}-wal")
        if not (torn or journal.is_file()):
            return path
        scratch = self._scratch_path()
        shutil.copyfile(path, scratch)
        os.truncate(scratch, scratch.stat().st_size - torn)
        if journal.is_file():
            shutil.copyfile(journal, f"{scratch}-wal")
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(scratch)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return scratch


def _layout(channel: Channel, data: bytes, version: int) -> ByteLayout:
    type_name = ros2_name(channel.type)
    store = typestore_for(type_name, channel.definition, channel.encoding, version, False)
    return ByteLayout(data, type_name, store.fielddefs, channel.encoding == "cdr")


def _fits(channel: Channel, data: bytes, version: int) -> bool:
    try:
        layout = _layout(channel, data, version)
    except DAMAGE:
        return False
    return 0 <= len(data) - layout.size <= layout.most_padding


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def _natural_order(name: str) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
