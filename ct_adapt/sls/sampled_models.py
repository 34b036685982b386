"""Allow for a fitted model's error by taking the worst of the models drawn around it.

This is an approximate Bayesian statement, and no bound. It assumes that the plant is linear.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.outputs import companion
from ct_adapt.sls.problem import Problem

_Judge = Callable[[Array, Array], Array]
_LONGER = (2, 3, 5, 10, 20, 50)


def largest_over_models(problem: Problem, promises_for: _Judge) -> Array:
    """Return the largest of each promise, over the problem's own model and its `model_samples`.

    `promises_for(A, B)` keeps the controller as it is, and returns the promises on that plant. They
    are infinite if the loop is unstable, and then this raises InputError.
    """
    found = np.array(
        [promises_for(*plant) for plant in ((problem.A, problem.B), *problem.model_samples)]
    )
    is_unstable = ~np.isfinite(found).reshape(len(found), -1).all(axis=1)
    if is_unstable[0]:
        raise InputError("the controller does not stabilise the problem's model")
    if is_unstable.any():
        failed = [problem.model_samples[i] for i in np.flatnonzero(is_unstable[1:]).tolist()]
        slower = "identify with a longer --dt, " if problem.outputs else ""
        raise InputError(
            f"the model is too uncertain: the loop is unstable on {len(failed)} of "
            f"{len(found) - 1} models that fit the recording. "
            f"{_advice(problem, failed, promises_for)}, add a larger random signal to each "
            f"command, {slower}or choose other weights or limits"
        )
    return np.asarray(found.max(axis=0))


def _advice(problem: Problem, failed: Sequence[tuple[Array, Array]], promises_for: _Judge) -> str:
    """Say how much data would bring these models near enough: their spread falls as 1/√n."""
    assert problem.model_spread
    centre = companion(*np.hsplit(problem.model_spread.centre, [-problem.command_size]))
    for times in _LONGER:
        nearer = (
            [mean + (drawn - mean) / times**0.5 for mean, drawn in zip(centre, plant, strict=True)]
            for plant in failed
        )
        if all(np.isfinite(promises_for(A, B)).all() for A, B in nearer):
            return f"Record about {times} times as long"
    return f"Record over {_LONGER[-1]} times as long"
