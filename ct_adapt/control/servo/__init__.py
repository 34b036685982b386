"""The loop of a robot that closes its own: servos that take positions or velocities, and bases."""

from ct_adapt.control.servo.loop import ServoLoop, servo_loop

__all__ = ["ServoLoop", "servo_loop"]
