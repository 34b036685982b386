"""The bare rclpy node that ours are timed against: it sends each `state` back on `echo`."""

import signal

import rclpy
from rclpy.experimental import EventsExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState

signal.signal(signal.SIGINT, signal.SIG_DFL)
rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
node, executor = rclpy.create_node("echo"), EventsExecutor()
node.create_subscription(
    JointState, "state", node.create_publisher(JointState, "echo", 256).publish, 256
)
executor.add_node(node)
node.get_logger().info("ready")
while True:
    executor.spin_once(timeout_sec=0.1)
