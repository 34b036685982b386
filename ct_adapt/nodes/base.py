"""What all nodes share: parameters, the lifecycle, diagnostics and answers to a pacing node."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from ct_adapt.errors import InputError
from ct_adapt.nodes import parameters
from ct_adapt.scenarios.settings import NodeSettings, node_settings
from ct_adapt.settings import declarations

S = TypeVar("S", bound=NodeSettings)

HOUSEKEEPING_PERIOD = 0.1  # s
DIAGNOSTICS_PERIOD = 1.0  # s, as in REP 107
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


class Health(NamedTuple):
    """A node's entry in /diagnostics."""

    level: bytes
    message: str
    values: Mapping[str, object]


def key_values(values: Mapping[str, object], prefix: str = "") -> list[KeyValue]:
    """Return the values as diagnostics spell them, with nested ones as `outer.inner`."""
    pairs = []
    for key, value in values.items():
        if isinstance(value, Mapping):
            pairs += key_values(value, f"{prefix}{key}.")
        else:
            text = f"{value:.9g}" if isinstance(value, float) else str(value)
            pairs.append(KeyValue(key=prefix + key, value=text))
    return pairs


def _cause(error: Exception) -> str:
    is_expected = isinstance(error, InputError | OSError)
    return str(error) if is_expected else f"{type(error).__name__}: {error}"


class ManagedNode(LifecycleNode, Generic[S]):
    """A lifecycle node with declared settings.

    Subclasses build what they need in `configure`, and leave its undoing on `on_release`.
    """

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self.settings: S = node_settings(kind, parameters.given_values(self, kind))
        parameters.declare(self, self.settings)
        self.add_on_set_parameters_callback(self._on_set_parameters)
        self.is_configured = self.is_active = False
        self.is_finished = False  # set to end the process
        self.failure = ""  # why the latest transition failed
        self._failed_stop = ""  # why `deactivate` failed, until it succeeds
        self.on_release = ExitStack()
        self.uses_sim_time: bool = self.get_parameter("use_sim_time").value
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._acks = self.create_publisher(Header, "ack", 10)
        self._ack = Header(frame_id=self.get_name())
        self._housekeeping_due = self._diagnostics_due = 0.0
        self._answer_invalid_transitions()

    # What a node fills in.

    def configure(self) -> None:
        """Load files and create topics; raise InputError to refuse."""

    def activate(self) -> None:
        """Begin; raise InputError to refuse."""

    def deactivate(self) -> None:
        """Stop. Also called before an active node shuts down.

        If it raises, the node is inactive all the same. It then keeps what it holds, and this is
        called again before cleanup and exit.
        """

    def retune(self, settings: S) -> None:
        """Take on changed live settings; raise InputError to refuse."""

    def housekeep(self) -> bool:
        """Do slow chores, and say whether the node is connected to its inputs."""
        return True

    def health(self) -> Health:
        """Describe the configured node."""
        raise NotImplementedError

    def poll(self, now: float) -> float:
        """Do what is due at this monotonic time; return the seconds until the next is due."""
        if now >= self._housekeeping_due:
            self._housekeeping_due = now + HOUSEKEEPING_PERIOD
            if self.is_configured and self.housekeep():
                self._send_ack(0)  # ready for a first sample
            if now >= self._diagnostics_due:
                self._diagnostics_due = now + DIAGNOSTICS_PERIOD - HOUSEKEEPING_PERIOD / 2
                self.publish_diagnostics()
        return self._housekeeping_due - now

    # What a node can call.

    def now_ns(self) -> int:
        """Return the node's time."""
        return self.get_clock().now().nanoseconds if self.uses_sim_time else time.time_ns()

    def acknowledge(self, stamp_ns: int) -> None:
        """Tell a plant in lock-step that this sample has been dealt with."""
        if self.uses_sim_time:
            self._send_ack(stamp_ns)

    def qos_overrides(self, topic: str, side: str) -> QoSOverridingOptions | None:
        """Allow the standard QoS overrides on the "publisher" or "subscription" side of a topic."""
        prefix = f"qos_overrides.{self.resolve_topic_name(topic)}.{side}"
        is_given = any(name.startswith(prefix) for name in parameters.overrides(self))
        return QoSOverridingOptions.with_default_policies() if is_given else None

    def add_publisher(self, kind: type, topic: str, qos: QoSProfile | int = 0) -> Publisher:
        """Create a reliable publisher that lasts until cleanup."""
        overrides = self.qos_overrides(topic, "publisher")
        publisher: Publisher = self.create_publisher(
            kind, topic, qos or self.settings.queue_size, qos_overriding_options=overrides
        )
        self.on_release.callback(self.destroy_publisher, publisher)
        return publisher

    def add_trigger(self, name: str, action: Callable[[], str]) -> None:
        """Offer `action`, which returns what it did, as a service until cleanup."""

        def respond(_: Any, response: Trigger.Response) -> Trigger.Response:
            try:
                if not self.is_configured:  # the request was queued behind a cleanup
                    raise InputError("the node is unconfigured")
                response.message, response.success = action(), True
            except (InputError, OSError) as error:
                response.message = str(error)
            return response

        self.on_release.callback(self.destroy_service, self.create_service(Trigger, name, respond))

    def destroy_subscription(self, subscription: Any) -> bool:
        """Destroy it, and drop its queued messages, which the events executor would deliver."""
        subscription.callback = lambda message: None
        return super().destroy_subscription(subscription)

    def destroy_timer(self, timer: Any) -> bool:
        """Destroy it, and drop a tick that is queued."""
        timer.callback = lambda: None
        return super().destroy_timer(timer)

    def publish_diagnostics(self) -> None:
        """Publish the node's health now."""
        health = self.health() if self.is_configured else Health(WARN, "unconfigured", {})
        if self._failed_stop:
            health = health._replace(level=ERROR, message=self._failed_stop)
        status = DiagnosticStatus(
            level=health.level,
            name=self.get_fully_qualified_name(),
            message=health.message,
            hardware_id="ct_adapt",
            values=key_values({"active": self.is_active, **health.values}),
        )
        header = Header(stamp=self.get_clock().now().to_msg())
        self._diagnostics.publish(DiagnosticArray(header=header, status=[status]))

    @property
    def owes_answers(self) -> bool:
        """Whether a client waits for a result, which the executor has yet to send."""
        return False

    def release(self) -> None:
        """Stop if active, then undo `configure`. If stopping fails, nothing is undone."""
        self._stop()
        if self.is_configured:
            self.publish_diagnostics()  # the final counts
        self.is_configured = False
        self.on_release.close()

    # The lifecycle.

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        """Configure, or stay unconfigured with nothing left behind."""
        result = self._attempt(self.configure)
        self.is_configured = result == TransitionCallbackReturn.SUCCESS
        if not self.is_configured:
            self.on_release.close()
        return result

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        """Activate, or stay inactive."""
        result = self._attempt(self.activate)
        if result == TransitionCallbackReturn.SUCCESS:
            self.is_active, self._failed_stop = True, ""
        return result

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        """Stop working. This always succeeds: after a failure rclpy would call the node active."""
        self._attempt(self._stop)
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        """Release all that was configured, or fail and keep it all."""
        return self._attempt(self.release)

    on_shutdown = on_error = on_cleanup

    def _stop(self) -> None:
        if not (self.is_active or self._failed_stop):
            return
        self.is_active = False
        try:
            self.deactivate()
        except Exception as error:
            self._failed_stop = f"deactivation failed: {_cause(error)}"
            raise InputError(self._failed_stop) from error
        self._failed_stop = ""

    def _attempt(self, transition: Callable[[], None]) -> TransitionCallbackReturn:
        self._diagnostics_due = 0.0
        try:
            transition()
        except Exception as error:  # rclpy would swallow it in silence
            self.failure = _cause(error)
            self.get_logger().error(self.failure)
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _answer_invalid_transitions(self) -> None:
        """Before Kilted, asking for a transition that is not available ends the process."""
        service = next(service for service in self.services if service.srv_type is ChangeState)
        change_state = service.callback

        def respond(request: Any, response: ChangeState.Response) -> ChangeState.Response:
            try:
                return change_state(request, response)
            except RuntimeError:
                return response

        service.callback = respond

    def _on_set_parameters(self, changes: list[Parameter]) -> SetParametersResult:
        values = {p.name: p.value for p in changes if not p.name.startswith("qos_overrides.")}
        known = declarations(type(self.settings))
        try:
            for name in values:
                if name not in known or name == "system":
                    raise InputError(f"{name} can only be set when the node starts")
                if self.is_configured and not known[name].live:
                    raise InputError(f"{name} can only change while the node is unconfigured")
            settings = replace(self.settings, **values)
            if self.is_configured and values:
                self.retune(settings)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    def _send_ack(self, stamp_ns: int) -> None:
        if self._acks.get_subscription_count():
            self._ack.stamp.sec, self._ack.stamp.nanosec = divmod(stamp_ns, 10**9)
            self._acks.publish(self._ack)
