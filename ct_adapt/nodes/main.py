"""Runs one node as a process."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ct_adapt.errors import InputError
from ct_adapt.scenarios.processes import REFUSED

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SLOW_START = 4.0  # s
LINGER = 0.5  # s; a subscriber that first hears of a source's end drops its last message


def catch_stop_signals() -> list[int]:
    """Return a list that gains each stop signal, so that even a second one cuts nothing short."""
    caught: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: caught.append(received))
    return caught


@contextmanager
def ros_executor(arguments: Sequence[str]) -> Iterator[Any]:
    """Start rclpy without its signal handlers, and yield its fastest executor."""
    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions
    except ImportError:
        raise InputError(
            "found no rclpy: source ROS 2, or install the `standalone` extra"
        ) from None
    from ct_adapt.nodes.executors import fastest_executor

    try:
        rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        cause = str(error)
        if "Sequence should be of same type" in cause:
            cause += ". ROS allows one type in a list: write 0.0 for 0, and 'y' for y"
        raise InputError(f"ROS refused the arguments: {cause}") from None
    try:
        yield fastest_executor()
    finally:
        rclpy.try_shutdown()


def spin(node: Any, executor: Any, should_stop: Callable[[], object]) -> None:
    """Serve the node's callbacks and its `poll` until it finishes or `should_stop`."""
    while not (should_stop() or node.is_finished):
        executor.spin_once(timeout_sec=max(node.poll(time.monotonic()), 0.0))


def run_node(kind: str, arguments: Sequence[str] | None = None) -> int:
    """Run the node of this kind until it is stopped, and return the exit status."""
    # Until it is configured, a node has nothing to save or to make safe.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))
    # The nodes' matrices are small, and idle BLAS threads spin on cores that others need.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Over Fast DDS's shared memory, a subscriber that is killed can block our sends for seconds.
    os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    failure_status = REFUSED
    try:
        with ros_executor(sys.argv if arguments is None else arguments) as executor:
            node = getattr(import_module(f"ct_adapt.nodes.{kind}"), f"{kind.title()}Node")(kind)
            try:
                _configure(node)
                stop_signals = catch_stop_signals()
                if node.is_configured and node.settings.autostart and not stop_signals:
                    node.trigger_activate()
                if node.failure:
                    return REFUSED
                node.get_logger().info("ready, " + ("active" if node.is_active else "inactive"))
                failure_status = 1
                executor.add_node(node)
                gc.freeze()  # a collection that walked all imported modules would stall the loop
                spin(node, executor, lambda: stop_signals)
                if node.is_finished:
                    time.sleep(LINGER)
            finally:
                _close(node, executor)
    except (InputError, OSError) as error:
        print(f"{kind}: {error}", file=sys.stderr)
        return failure_status
    finally:
        # Python drops its handlers as it exits, and `ros2 launch` may send its second SIGINT then.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
    return 0


def _close(node: Any, executor: Any) -> None:
    """Stop the node, also after a crash: the controller's safe command goes out here."""
    try:
        node.release()
        if node.owes_answers:
            end = time.monotonic() + LINGER
            spin(node, executor, lambda: time.monotonic() > end)
    finally:
        node.on_release.close()
        executor.shutdown()
        node.destroy_node()
        gc.unfreeze()  # DDS says goodbye only once the node has been collected


def _configure(node: Any) -> None:
    excuse = "still starting: the first start compiles its kernels, which can take a minute"
    timer = threading.Timer(SLOW_START, lambda: node.get_logger().info(excuse))
    timer.start()
    try:
        node.trigger_configure()
    finally:
        timer.cancel()
