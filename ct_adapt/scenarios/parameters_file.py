"""Reads a ROS 2 parameters file as rcl does, without needing ROS.

A YAML loader would refuse some files that rcl accepts, such as those with a heading twice. So this
works from the events of libyaml, which is also rcl's parser. Unlike rcl it allows aliases, null,
and lists of mixed types, and it leaves `y` and `n` as text, since they may be the names of joints.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ct_adapt.errors import InputError
from ct_adapt.storage import MAX_YAML_BYTES, MAX_YAML_VALUES

MAX_DEPTH = 100  # of lists and mappings within each other

_WORDS = {
    spelling: value
    for value, words in [(True, "yes true on"), (False, "no false off"), (None, "null ~")]
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_INTEGERS = {16: r"[-+]?0[xX][0-9a-fA-F]{1,16}", 8: r"[-+]?0[0-7]{0,21}", 10: r"[-+]?[1-9]\d{0,18}"}
_FLOAT = r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?"


@dataclass(frozen=True)
class Entries:
    """A YAML mapping as written: (key, value) pairs, in which a key may repeat."""

    pairs: tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Section:
    """One `ros__parameters` block. Its heading is the names above it, joined by slashes."""

    heading: str
    entries: Entries

    @property
    def namespace(self) -> str:
        """The heading's namespace, such as "/robot1" or "/**", or "" for the root."""
        return f"/{self.heading.lstrip('/')}".rpartition("/")[0]

    @property
    def node(self) -> str:
        """The heading's last name: a node's, `*` or `**`."""
        return self.heading.rpartition("/")[2]

    def applies_to(self, full_name: str) -> bool:
        """Say whether the heading matches a name such as /robot1/controller."""
        names = full_name.split("/")[1:]
        matched = {0}  # how many of the names the heading's parts so far can stand for
        for part in self.heading.lstrip("/").split("/"):
            if part == "**" and matched:
                matched = set(range(min(matched), len(names) + 1))
            else:
                matched = {k + 1 for k in matched if k < len(names) and part in ("*", names[k])}
        return len(names) in matched

    def parameters(self) -> dict[str, Any]:
        """Return the values under their ROS names, in which nesting becomes `outer.inner`."""
        return dict(_flattened(self.nested_values()))

    def nested_values(self) -> dict[str, Any]:
        """Return the values as nested dictionaries. A key that is given twice is refused."""
        return _plain(self.entries)

    def names(self) -> set[str]:
        """Return the outermost keys."""
        return {key for key, _ in self.entries.pairs}


def read_sections(path: Path) -> list[Section]:
    """Return a file's sections in the order in which rcl applies them, so that the last wins."""
    if path.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"it is over the limit of {MAX_YAML_BYTES >> 20} MiB")
    try:
        documents = _Builder(yaml.parse(path.read_bytes(), yaml.CSafeLoader)).documents()
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise InputError(f"it is not valid YAML: {cause}") from None
    by_heading: dict[str, list[Section]] = {}  # rcl puts a repeated heading in its first place
    for document in documents:
        if document is not None and not isinstance(document, Entries):
            raise InputError("it must hold `name: value` lines")
        for section in _sections(document, ()) if document else ():
            by_heading.setdefault(section.heading, []).append(section)
    return [section for sections in by_heading.values() for section in sections]


def scalar(text: str) -> Any:
    """Return the value of unquoted text: a bool, None, a number, or else the text."""
    if not text or text in _WORDS:
        return _WORDS.get(text)
    for base, pattern in _INTEGERS.items():
        if re.fullmatch(pattern, text, re.ASCII):
            return int(text, base)
    return float(text) if re.fullmatch(_FLOAT, text, re.ASCII) else text


def _sections(entries: Entries, above: Sequence[str]) -> Iterator[Section]:
    heading = "/".join(above).replace("//", "/")
    for key, value in entries.pairs:
        if not key.startswith("ros__parameters"):
            if not isinstance(value, Entries):
                where = f"{heading}/{key}" if above else key
                raise InputError(f"{where} must stand below a node's `ros__parameters:`")
            yield from _sections(value, [*above, key])
        elif not above:
            raise InputError("`ros__parameters:` must stand below a node's name")
        elif value is None or isinstance(value, Entries):
            yield Section(heading, value or Entries(()))
        else:
            raise InputError(f"the ros__parameters of {heading} must be `name: value` lines")


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, Entries):
        return value
    values = {}
    for key, item in value.pairs:
        if key in values:
            raise InputError(f"{key!r} is given twice")
        values[key] = _plain(item)
    return values


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


class _Builder:
    """Turns YAML events into scalars, lists and `Entries`. Tags other than !!str mean nothing."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size and its depth
        self._size = self._deepest = 0  # as if each alias were written out

    def documents(self) -> list[Any]:
        """Return the content of each document."""
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        return [self._value(next(self._events), 0) for _ in starts]

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise yaml.YAMLError(f"found the undefined alias {event.anchor!r}")
            value, size, height = self._anchors[event.anchor]
            self._count(size, depth + height)
            return value
        size_before, deepest_before, self._deepest = self._size, self._deepest, 0
        self._count(1, depth)
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.style or event.tag == "tag:yaml.org,2002:str"
            value = event.value if is_text else scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until_the_end()]
        else:
            value = self._entries(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _entries(self, depth: int) -> Entries:
        pairs, merged = [], {}
        for key in self._until_the_end():
            if not isinstance(key, yaml.ScalarEvent):
                raise yaml.YAMLError(f"the key at line {key.start_mark.line + 1} is not a name")
            value = self._value(next(self._events), depth)
            sources = value if isinstance(value, list) else [value]
            if key.value == "<<" and all(isinstance(source, Entries) for source in sources):
                for source in reversed(sources):
                    merged.update(source.pairs)
            else:
                pairs.append((key.value, value))
        own = {key for key, _ in pairs}
        return Entries((*(pair for pair in merged.items() if pair[0] not in own), *pairs))

    def _until_the_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _count(self, size: int, depth: int) -> None:
        self._size, self._deepest = self._size + size, max(self._deepest, depth)
        if self._size > MAX_YAML_VALUES:
            raise InputError(f"it is over the limit of {MAX_YAML_VALUES:,} values")
        if depth > MAX_DEPTH:
            raise InputError(f"it is over the limit of {MAX_DEPTH} levels of nesting")
