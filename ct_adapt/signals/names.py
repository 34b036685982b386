"""Signal names: the topic, then the field path, as in `/imu/data/angular_velocity/z`."""

import re
from collections.abc import Iterable
from itertools import takewhile

_INDEX = re.compile(r"\[(\d+)\]|\.(\d+)(?=/|$)")


def canonical(name: str) -> str:
    """Return one spelling for `/a/data[0]`, `a/data.0` and `a/data/0`: the last."""
    return _INDEX.sub(lambda index: "/" + (index[1] or index[2]), name.strip()).lstrip("/")


def slashed(name: str) -> str:
    """Return a name with slashes for its dots too: `twist/linear/x` for `.twist.linear.x`."""
    return canonical(name).replace(".", "/").lstrip("/")


def loosely(name: str) -> str:
    """Return the spelling under which a heading is found if no exact one is."""
    return slashed(name).lower()


def shared_length(*names: str) -> int:
    """Return the number of characters with which all these names start alike."""
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))))


def printable(name: str) -> str:
    """Return a name that cannot steer the terminal."""
    return name if name.isprintable() else ascii(name)


def field_path(signal: str, topic: str) -> str | None:
    """Return what follows `topic` in a signal's name, or None if it is on another topic."""
    name, prefix = canonical(signal), canonical(topic) + "/"
    return name[len(prefix) :] if name.startswith(prefix) else None


def group_by_topic(
    signals: Iterable[str], topics: Iterable[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """Give each signal to the longest topic that starts its name; also return those with none."""
    longest_first = sorted(topics, key=lambda topic: -len(canonical(topic)))
    groups: dict[str, list[str]] = {}
    unmatched = []
    for signal in dict.fromkeys(signals):
        topic = next((t for t in longest_first if field_path(signal, t) is not None), None)
        if topic is None:
            unmatched.append(signal)
        else:
            groups.setdefault(topic, []).append(signal)
    return groups, unmatched
