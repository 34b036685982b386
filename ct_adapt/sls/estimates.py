"""The size of the noise and the radius ρ, estimated from data that certification leaves out."""

import math

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.certificate import SIZE_SHARE
from ct_adapt.sls.linalg import operator_norm, row_norms, square_root
from ct_adapt.sls.noise import Noise
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.synthesis import shrunk_moment
from ct_adapt.sls.values import LARGEST_ENTRY

SET_ASIDE = 0.25  # of the data, when something has to be estimated from them
FEWEST_TO_ESTIMATE = 8
_HEADROOM = 1.5  # on a radius or an rms, of which no data can give a confidence bound


def with_noise_size(
    problem: Problem, spent: Array, rows: Array, is_steady: bool = False
) -> Problem:
    """Return the problem with a size for its noise, which the rows `spent` give if it has none.

    The other `rows` can only raise it, which keeps a true bound true. The steady controller's
    capped bound rests on no size, so it needs no rows of its own for one.
    """
    if problem.noise.is_declared:
        return problem
    if is_steady and problem.noise.kind != "gaussian" and not problem.model_error:
        spent = rows
    elif len(spent) < FEWEST_TO_ESTIMATE:
        raise InputError(
            f"the size of the noise is not declared, and the {len(spent)} episodes set aside are "
            f"too few to estimate it ({FEWEST_TO_ESTIMATE} are needed): declare it under `noise`, "
            "or give more data"
        )
    size = max(_size(problem, spent), _size(problem, rows), 1 / LARGEST_ENTRY)
    return problem.with_estimates(noise=Noise(problem.noise.kind, size))


def _size(problem: Problem, rows: Array) -> float:
    if problem.noise.kind == "gaussian":
        from scipy.special import gammaincinv  # slow to import, and rarely needed

        # Along the widest true direction the squares add up to std² times a χ² of n − 1 degrees.
        least_squares = 2 * gammaincinv((len(rows) - 1) / 2, SIZE_SHARE * problem.delta)
        return operator_norm(rows - rows.mean(axis=0)) / math.sqrt(least_squares)
    norms = row_norms(rows)
    size = norms.max() if problem.noise.kind == "bounded" else math.sqrt(np.mean(norms**2))
    return _HEADROOM * float(size)


def suggest_rho(simulated: Array, real: Array) -> float:
    """Estimate the shift between two sets of rows, as the W2 distance between Gaussians fitted
    to them. That is at least their W1 distance. No data can give a bound on W1.
    """
    if min(len(simulated), len(real)) < FEWEST_TO_ESTIMATE:
        raise InputError(
            f"estimating rho needs {FEWEST_TO_ESTIMATE} episodes of each kind, not "
            f"{len(simulated)} set aside from the data and {len(real)} from the robot"
        )
    one, other = map(_covariance_root, (simulated, real))
    moved = simulated.mean(axis=0) - real.mean(axis=0)
    overlap = np.linalg.svd(one @ other, compute_uv=False).sum()
    spread = np.vdot(one, one) + np.vdot(other, other) - 2 * overlap
    return math.sqrt(moved @ moved + max(spread, 0.0))


def _covariance_root(rows: Array) -> Array:
    centred = rows - rows.mean(axis=0)
    if np.abs(centred).max() < 1e-100:
        return np.zeros((rows.shape[1],) * 2)
    return square_root(shrunk_moment(centred))
