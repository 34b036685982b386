"""The bag of `ct-adapt run`, with all its times counted from the first sample's stamp."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.scenarios.processes import Plan
from ct_adapt.signals.bags import open_bag
from ct_adapt.signals.stamps import SECOND
from ct_adapt.storage import PathLike


class Diagnostic(NamedTuple):
    """One entry of /diagnostics."""

    received_ns: float
    message: str
    values: dict[str, str]


class Series(NamedTuple):
    """One field of a JointState topic. `t` (n,) is in seconds of its stamps, from the first."""

    t: Array
    values: Array  # (n, names)
    names: Sequence[str]
    received_ns: Array


class RunBag:
    """Topics and nodes are named relative to the run's namespace."""

    def __init__(self, bag: PathLike, plan: Plan) -> None:
        self._bag, self._prefix = open_bag(bag), plan.namespace + "/"
        sources = getattr(plan.nodes[0].settings, "topics", ("state",))
        topics = {self._prefix + topic.lstrip("/") for topic in sources} & set(self._bag.topics)
        times = [ns for _, ns, _ in self._bag.raw_messages(topics or set(self._bag.topics))]
        self._end_ns = times[-1] if times else 0
        self._diagnostics: dict[str, list[Diagnostic]] = defaultdict(list)
        for _, received_ns, array in self._bag.messages({"/diagnostics"} & set(self._bag.topics)):
            for entry in array.status:
                found = Diagnostic(received_ns, entry.message, values_of(entry))
                self._diagnostics[entry.name.removeprefix(self._prefix)].append(found)

    def diagnostics(self, node: str) -> list[Diagnostic]:
        """Return what the node said before the samples ended."""
        return [each for each in self._diagnostics[node] if each.received_ns <= self._end_ns]

    def last_diagnostic(self, node: str) -> Diagnostic:
        """Return the node's last values, with its last message before the samples ended."""
        unheard = Diagnostic(-math.inf, "never heard", {})
        values = [unheard, *self._diagnostics[node]][-1].values
        return [unheard, *self.diagnostics(node)][-1]._replace(values=values)

    def messages(self, topic: str) -> Iterator[Any]:
        """Yield a topic's messages; none if it was never published."""
        return (message for _, _, message in self._entries(topic))

    def series(self, topic: str, field: str = "position") -> Series:
        """Return the stamped samples of a field."""
        times, rows, names = [], [], ()
        for _, received_ns, message in self._entries(topic):
            if (stamp := stamp_ns(message)) and len(getattr(message, field)):
                times.append((stamp, received_ns))
                rows.append(getattr(message, field))
                names = message.name
        stamps, received = np.array(times, np.int64).reshape(-1, 2).T
        return Series((stamps - stamps[:1]) / SECOND, np.array(rows), names, received.astype(float))

    def _entries(self, topic: str) -> Iterator[tuple[str, int, Any]]:
        return self._bag.messages({self._prefix + topic} & set(self._bag.topics))


def stamp_ns(message: Any) -> int:
    """Return the stamp in a message's header."""
    return message.header.stamp.sec * SECOND + message.header.stamp.nanosec


def values_of(status: Any) -> dict[str, str]:
    """Return a DiagnosticStatus's values by key."""
    return {pair.key: pair.value for pair in status.values}
