"""Allow for a fitted model's error by taking the worst of the models drawn around it.

This is an approximate Bayesian statement, and no bound. It assumes that the plant is linear.
"""

from collections.abc import Callable

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.problem import Problem


def largest_over_models(problem: Problem, promises_for: Callable[[Array, Array], Array]) -> Array:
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
        raise InputError(
            f"the model is too uncertain: the loop is unstable on {is_unstable.sum()} of "
            f"{len(found) - 1} models that fit the recording. Record for longer, with a larger "
            "random signal added to each command, or choose other weights or limits"
        )
    return np.asarray(found.max(axis=0))
