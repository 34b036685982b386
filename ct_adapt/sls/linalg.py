"""The few matrix functions that certificates need, on NumPy alone so that nodes start quickly."""

import math

import numpy as np

from ct_adapt.arrays import Array


def operator_norm(matrix: Array) -> float:
    """Return the largest singular value, exactly: an iteration would read low."""
    gram = matrix.T @ matrix if matrix.shape[0] > matrix.shape[1] else matrix @ matrix.T
    return math.sqrt(max(np.linalg.eigvalsh(gram)[-1], 0.0))


def spectral_radius(matrix: Array) -> float:
    """Return the largest magnitude of an eigenvalue; infinity for a matrix that overflowed."""
    if not np.isfinite(matrix).all():
        return math.inf
    return float(np.abs(np.linalg.eigvals(matrix)).max())


def square_root(matrix: Array) -> Array:
    """Return the symmetric square root of a positive semidefinite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(np.maximum(values, 0.0))) @ vectors.T


def row_norms(rows: Array) -> Array:
    """Return the Euclidean norm along the last axis."""
    return np.sqrt(np.einsum("...i,...i->...", rows, rows))


def stationary_cost(A: Array, B: Array, Q: Array, R: Array) -> Array:
    """Solve P = Q + AᵀPA − AᵀPB(R + BᵀPB)⁻¹BᵀPA by doubling the horizon until P settles.

    With B = 0 this is Lyapunov's equation. SciPy's solvers lose digits on long delays and on badly
    scaled states. Raises LinAlgError where the cost grows without end.
    """
    reach, cost = B @ np.linalg.solve(R, B.T), Q
    with np.errstate(all="ignore"):
        for _ in range(48):
            coupling = np.eye(len(A)) + reach @ cost
            forward, back = np.hsplit(np.linalg.solve(coupling, np.hstack([A, reach])), 2)
            step = A.T @ cost @ forward
            reach = reach + A @ back @ A.T
            cost, A = cost + (step + step.T) / 2, A @ forward
            if not np.isfinite(cost).all():
                break
            if np.abs(step).max() <= 1e-14 * np.abs(cost).max():
                return cost
    raise np.linalg.LinAlgError("the Riccati equation has no solution")


def stationary_gain(A: Array, B: Array, Q: Array, R: Array) -> Array:
    """Return the K of stationary LQR, u = −Kx. Raises LinAlgError as `stationary_cost` does."""
    cost = stationary_cost(A, B, Q, R)
    return np.asarray(np.linalg.solve(R + B.T @ cost @ B, B.T @ cost @ A), float)
