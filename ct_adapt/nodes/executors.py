"""The executor for each ROS distribution. All of them can tell when a message was sent."""

from typing import Any

import rclpy.executors
from rclpy.subscription import Subscription

_HAS_MESSAGE_INFO = hasattr(Subscription, "CallbackType")  # from Iron on


class _HumbleExecutor(rclpy.executors.SingleThreadedExecutor):
    """Passes on the message info, which Humble takes from the middleware and then discards."""

    def _take_subscription(self, subscription: Any) -> Any:
        if not getattr(subscription, "wants_message_info", False):
            return super()._take_subscription(subscription)
        with subscription.handle:
            return subscription.handle.take_message(subscription.msg_type, subscription.raw)


def fastest_executor() -> Any:
    """Return a new executor, of the fastest kind that this rclpy has."""
    if not _HAS_MESSAGE_INFO:
        return _HumbleExecutor()
    try:
        from rclpy.experimental import EventsExecutor
    except ImportError:  # before Jazzy's later patch releases
        return rclpy.executors.SingleThreadedExecutor()
    return EventsExecutor()


def request_message_info(subscription: Any) -> None:
    """Have the callback get (message, info): as two arguments, or from some executors as one."""
    if _HAS_MESSAGE_INFO:
        subscription._callback_type = Subscription.CallbackType.WithMessageInfo
    else:
        subscription.wants_message_info = True
