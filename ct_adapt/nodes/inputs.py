"""Subscriptions to named signals, whose topics and types are found in the ROS graph."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, Protocol

from geometry_msgs.msg import TwistStamped
from rclpy.exceptions import InvalidTopicNameException
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.validate_topic_name import validate_topic_name

from ct_adapt.errors import InputError
from ct_adapt.nodes.base import OK, WARN, Health, ManagedNode
from ct_adapt.nodes.executors import request_message_info
from ct_adapt.nodes.link import Link
from ct_adapt.signals.messages import Reading, TopicReader
from ct_adapt.signals.names import field_path

SILENCE = 2.0  # s without a message, after which a topic is called silent
_TWIST_FIELD = re.compile("(linear|angular)/[xyz]")


def message_class(type_name: str) -> type:
    """Return the class of a type such as sensor_msgs/msg/Imu."""
    package, _, name = type_name.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError):
        raise InputError(f"{type_name} is not installed: source its workspace") from None


def possible_topics(node: ManagedNode, signal: str) -> dict[str, str]:
    """Return {the name in the graph: the name as written} for each prefix, longest first."""
    parts, topics = signal.split("/"), {}
    for length in range(len(parts) - 1, 0, -1):
        prefix = "/".join(parts[:length])
        try:
            validate_topic_name(prefix)
        except InvalidTopicNameException:
            continue
        topics[node.resolve_topic_name(prefix)] = prefix
    if not topics:
        raise InputError(f"{signal!r} is no live signal: it needs a topic, then a field")
    return topics


def chosen_type(publishers: Sequence[Any], present: str) -> str:
    """Return the type to read: the present one, for as long as any publisher has it."""
    types = [publisher.topic_type for publisher in publishers]
    return present if present in types else types[0]


def subscription_if_free(node: ManagedNode, *arguments: Any, **options: Any) -> Any:
    """Return a subscription, or None while the middleware still holds the topic's former type."""
    try:
        return node.create_subscription(*arguments, **options)
    except RuntimeError as error:
        if "incompatible type" not in str(error):
            raise
        return None


class Stream(Protocol):
    """What the readings go into."""

    @property
    def dropped(self) -> Counter[str]:
        """What it left out, by reason."""

    @property
    def notices(self) -> list[str]:
        """What the user should know, each thing once."""

    @property
    def missing(self) -> list[str]:
        """The signals that no message has held."""


class _Topic:
    """One subscription, which hands its readings to its owner."""

    def __init__(self, owner: "SignalInputs", name: str, signals: Sequence[str]) -> None:
        self._owner, self.reader = owner, TopicReader(name, signals)
        self.link = Link(owner.dropped, owner.max_age)
        self.problem = ""
        self.subscription: Any = None
        # So that /cmd_vel/linear/x names a TwistStamped's field too, as Nav2 may send either.
        self._names_a_twist = all(
            _TWIST_FIELD.fullmatch(field_path(s, name) or "") for s in signals
        )

    def receive(self, message: Any, info: Any = None) -> None:
        if type(message) is tuple:  # some executors pass both as one argument
            message, info = message
        owner = self._owner
        if not self.link.admits(time.monotonic(), info):
            return
        if self._names_a_twist and type(message) is TwistStamped:
            message = message.twist
        try:
            readings = self.reader.read_all(message, owner.node.now_ns())
        except InputError as error:
            self.problem = str(error)
            owner.dropped["unreadable"] += 1
            return
        self.problem = ""
        for reading in readings:
            owner.on_reading(reading)


class SignalInputs:
    """Calls `on_reading` for each message that holds any of `signals`.

    Messages that took `max_age` seconds longer to arrive than usual are dropped. Topics that
    are silent are reported only if `is_periodic`.

    Reliable delivery holds back all that follows a lost packet, for seconds. So on wall time a
    periodic topic is read best-effort if it has a `max_age`, or once it has been held up.
    """

    def __init__(
        self,
        node: ManagedNode,
        signals: Sequence[str],
        on_reading: Callable[[Reading], None],
        stream: Stream | None = None,
        max_age: float = math.inf,
        is_periodic: bool = True,
    ) -> None:
        self.node, self.on_reading, self.max_age = node, on_reading, max_age
        self.stream = stream
        self.dropped: Counter[str] = Counter()
        self._notices_told = 0
        self._silence = SILENCE if is_periodic else math.inf
        self._may_lose = is_periodic and not node.uses_sim_time
        self._lossy: set[str] = set()
        self._candidates = {signal: possible_topics(node, signal) for signal in signals}
        self._unmatched = list(self._candidates)
        self._topics: dict[str, _Topic] = {}
        self._plans: dict[str, tuple[Any, ...]] = {}
        self._counts: list[int] = []
        node.on_release.callback(self._close)

    def connect(self) -> bool:
        """Follow the graph while any topic is missing; say whether all are connected."""
        for notice in self.stream.notices[self._notices_told :] if self.stream else ():
            self.node.get_logger().warning(notice)
            self._notices_told += 1
        for name, topic in self._topics.items():
            topic.link.idle_at = time.monotonic()
            if topic.link.was_held_up and self._may_lose and name not in self._lossy:
                self._lossy.add(name)
                self.node.get_logger().info(f"{name} was held up; reading it best-effort from now")
        is_outdated = any(self._plans.get(name, [False])[-1] for name in self._lossy)
        # A new publisher may have another type or reliability, and silence need not show that.
        if is_outdated or self.problems() or self._publisher_counts() != self._counts:
            self._follow_graph()
        self._counts = counts = self._publisher_counts()
        for topic, count in zip(self._topics.values(), counts, strict=True):
            topic.link.has_one_publisher = count == 1
        return all(counts) and not self._unmatched

    def problems(self) -> list[str]:
        """Name what is missing, silent or unreadable."""
        found = [f"no topic carries {signal}" for signal in self._unmatched]
        for name, topic in self._topics.items():
            if topic.problem:
                found.append(topic.problem)
            elif time.monotonic() - topic.link.heard_at >= self._silence:
                found.append(f"{self.node.resolve_topic_name(name)} is silent")
        if not found and self.stream and self.node.is_active:
            found = [f"no message has held {signal}" for signal in self.stream.missing]
        return found

    def health(self, summary: str, values: Mapping[str, object], dropped: Counter[str]) -> Health:
        """Return a node's health: any problem here or else `summary`, and all that was dropped."""
        dropped = dropped + self.dropped + (self.stream.dropped if self.stream else Counter())
        counts = {f"dropped: {reason}": count for reason, count in dropped.items()}
        problems = self.problems() if self.node.is_active else ["inactive"]
        message = "; ".join(problems) or summary
        return Health(WARN if problems else OK, message, {**values, **counts})

    def _publisher_counts(self) -> list[int]:
        return [
            self.node.count_publishers(t.subscription.topic_name) if t.subscription else 0
            for t in self._topics.values()
        ]

    def _follow_graph(self) -> None:
        existing = {name for name, _ in self.node.get_topic_names_and_types()}
        wanted: dict[str, list[str]] = {}
        self._unmatched = []
        for signal, candidates in self._candidates.items():
            prefix = next((p for name, p in candidates.items() if name in existing), None)
            (self._unmatched if prefix is None else wanted.setdefault(prefix, [])).append(signal)
        for name in set(self._topics) - set(wanted):
            self._unsubscribe(name)
        for name, signals in wanted.items():
            publishers = self.node.get_publishers_info_by_topic(self.node.resolve_topic_name(name))
            if not publishers:
                self._topics.setdefault(name, _Topic(self, name, signals))
                continue
            offers = {publisher.qos_profile.reliability for publisher in publishers}
            if self._may_lose and self.max_age < math.inf:
                self._lossy.add(name)
            is_reliable = offers == {ReliabilityPolicy.RELIABLE} and name not in self._lossy
            present = self._plans[name][1] if name in self._plans else ""
            plan = (tuple(signals), chosen_type(publishers, present), is_reliable)
            if plan != self._plans.get(name) and self._subscribe(name, *plan):
                self._plans[name] = plan

    def _subscribe(
        self, name: str, signals: tuple[str, ...], type_name: str, is_reliable: bool
    ) -> bool:
        """Return False if it should be tried again."""
        topic = self._unsubscribe(name)
        if topic is None or topic.reader.signals != signals:
            topic = _Topic(self, name, signals)
        self._topics[name] = topic
        try:
            kind = message_class(type_name)
        except InputError as error:
            topic.problem = str(error)
            return True
        reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        topic.subscription = subscription_if_free(
            self.node,
            kind,
            name,
            topic.receive,
            QoSProfile(depth=self.node.settings.queue_size, reliability=reliability),
            qos_overriding_options=self.node.qos_overrides(name, "subscription"),
        )
        if topic.subscription is None:
            topic.problem = f"{self.node.resolve_topic_name(name)} has changed its type"
            return False
        topic.problem = ""
        request_message_info(topic.subscription)
        return True

    def _unsubscribe(self, name: str) -> _Topic | None:
        self._plans.pop(name, None)
        topic = self._topics.pop(name, None)
        if topic and topic.subscription:
            self.node.destroy_subscription(topic.subscription)
            topic.subscription = None
        return topic

    def _close(self) -> None:
        for name in list(self._topics):
            self._unsubscribe(name)
