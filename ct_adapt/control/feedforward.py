"""The part of the command that does not depend on the error."""

from collections.abc import Callable

from ct_adapt.arrays import Array
from ct_adapt.control.references.motion import Motion
from ct_adapt.sls.problem import Problem


class FeedForward:
    """The command that the reference needs by the linear model: B·u = r⁺ − A·r."""

    is_adapting = False  # whether it takes up a lasting load by itself

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._held: Array | None = None

    def reset(self) -> None:
        """Begin afresh, as the loop takes command."""

    def command(self, t: float, motion: Motion, reference: Array, state: Array) -> Array:
        """Return the command (nu,) for the sample at t, given its reference and state (nx,)."""
        problem = self._problem
        if motion.is_planned:
            ahead = motion.at(t + problem.delay * problem.dt)
            step = motion.at(t + (problem.delay + 1) * problem.dt) - ahead
            return problem.holding_command(ahead) + problem.input_inverse @ step
        if reference is not self._held:
            self._held, self._holding = reference, problem.holding_command(reference)
        return self._holding

    def scheduled(self, feedback: Array) -> Array:
        """Return the linear controller's feedback (nu,), scaled for the pose of the last sample."""
        return feedback

    def unscheduled(self, feedback: Array) -> Array:
        """Undo `scheduled`."""
        return feedback

    def observe(
        self, t: float, reference: Array, error: Array, feedback: Array, command: Array
    ) -> None:
        """Take in a step whose command was sent."""

    def give_up(self, t: float) -> None:
        """Take in that the loop has stopped on a fault."""

    def holding(self) -> Callable[[Array], Array]:
        """Return a function from a state at rest to its command, as that is known now."""
        return self._problem.holding_command
