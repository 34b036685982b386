"""What the loop asks of a motion."""

from abc import ABC, abstractmethod

from ct_adapt.arrays import Array


class Motion(ABC):
    """The reference as a function of time, in seconds on the states' clock."""

    is_planned = True  # whether `at` knows the future, or only extrapolates
    wrapped = -1  # a state whose streamed goal wrapped, though it is not a declared angle
    problem = ""  # why the robot does not do what it was asked to

    @abstractmethod
    def start(self, t: float, state: Array) -> None:
        """Begin at the measured state (nx,)."""

    @abstractmethod
    def resume(self, t: float, state: Array, may_restart: bool) -> None:
        """Begin again after an outage. A motion that was under way goes on only if it may."""

    @abstractmethod
    def advance(self, t: float) -> Array:
        """Move on to the sample at t, and return its reference (nx,)."""

    @abstractmethod
    def at(self, t: float) -> Array:
        """Return the reference (nx,) at or after the latest sample, and change nothing."""

    @abstractmethod
    def destination(self, state: Array) -> Array:
        """Return the state (nx,) that a robot now in this one would be taken to."""

    def step_left(self) -> Array | None:
        """Return what is still to be eased (nx,) of a step in the goal, if there is a goal."""
        return None

    def note_time(self, t: float) -> None:  # noqa: B027 (few motions age)
        """Take in the stamp of each state, even while no command is sent."""

    def set_goal(self, goal: Array) -> None:  # noqa: B027 (a trajectory has no goal to set)
        """Take on another fixed `reference` (nx,), or raise InputError."""
