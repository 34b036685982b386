"""The player node: a bag on simulated time, for machines that have no `ros2 bag play`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sensor_msgs.msg import JointState

from ct_adapt.nodes.base import OK, WARN, Health, ManagedNode
from ct_adapt.nodes.inputs import message_class
from ct_adapt.nodes.pacing import ClockOutput, Followers
from ct_adapt.scenarios.settings import PlayerNodeSettings
from ct_adapt.signals.bag_recording import BagRecording
from ct_adapt.signals.clocks import time_options
from ct_adapt.signals.messages import Reading
from ct_adapt.signals.names import field_path, group_by_topic


class PlayerNode(ManagedNode[PlayerNodeSettings]):
    """Publishes the chosen topics under its own namespace, whatever their recorded names."""

    def configure(self) -> None:
        """Open the bag and create its topics."""
        recording = BagRecording(Path(self.settings.bag), time_options(self.settings.time))
        bag = recording.bag
        relayed, _ = group_by_topic(self.settings.relayed, self.settings.topics)
        self._relays = {topic: _as_joints(recording, topic, relayed[topic]) for topic in relayed}
        self._outputs = {}
        for topic in self.settings.topics:
            kind = JointState if topic in relayed else message_class(bag.topics[topic])
            self._outputs[topic] = self.add_publisher(kind, topic.lstrip("/"))
        self._clock_output = ClockOutput(self)
        self._followers = Followers(self, self.settings.wait_for)
        self._messages = bag.raw_messages(self.settings.topics)
        self._next = next(self._messages, None)
        self._first_ns = self._next[1] if self._next else 0
        self._elapsed = self._due = 0.0

    def poll(self, now: float) -> float:
        """Publish the next message when it is due."""
        idle = super().poll(now)
        if not (self.is_active and self._followers.are_ready(now)):
            return idle
        if self._next is None or 0 < self.settings.duration < self._elapsed:
            self.is_finished = True
        elif now >= self._due:
            topic, received_ns, data = self._next
            self._clock_output.publish(received_ns)
            relay = self._relays.get(topic)
            for message in next(relay) if relay else [bytes(data)]:
                self._outputs[topic].publish(message)
            self._next = next(self._messages, None)
            gap = ((self._next[1] if self._next else received_ns) - received_ns) / 1e9
            self._elapsed = (received_ns - self._first_ns) / 1e9 + gap
            # After a stall, catching up at once would overrun the nodes' queues.
            self._due = max(self._due, now - 0.02) + gap / self.settings.rate
        return min(idle, self._due - now)

    def health(self) -> Health:
        """Report the bag's time."""
        if self._followers.absent:
            return Health(WARN, "waiting for " + ", ".join(self._followers.absent), {})
        return Health(OK, f"t = {self._elapsed:.0f} s", {"time": self._elapsed})


def _as_joints(
    recording: BagRecording, topic: str, signals: Sequence[str]
) -> Iterator[list[JointState]]:
    """Yield each message's signals as the positions of joints that are named after their fields."""
    reader = recording.reader(topic, signals)
    for _, received_ns, message in recording.bag.messages([topic]):
        readings = reader.read_all(message, received_ns)
        yield [_joint_state(reading, topic) for reading in readings if reading.signals]


def _joint_state(reading: Reading, topic: str) -> JointState:
    joints = JointState(position=reading.values)
    joints.name = [field_path(signal, topic) for signal in reading.signals]
    joints.header.stamp.sec, joints.header.stamp.nanosec = divmod(reading.stamp_ns, 10**9)
    return joints
