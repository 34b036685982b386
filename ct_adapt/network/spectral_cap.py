"""Spectral normalisation of one layer during training."""

import math

import numpy as np

from ct_adapt.arrays import Array


class SpectralCap:
    """Holds σ(W) ≤ limit for one layer, whose weights in the signals' units are W = unit ⊙ V."""

    def __init__(self, weight: Array, gradient: Array, unit: Array, limit: float) -> None:
        self.limit = limit
        self._weight, self._gradient = weight, gradient
        self._unit = (unit / limit).astype(np.float32)
        self._norm = 0.0  # σ(W)/limit

    def enforce(self, exactly: bool) -> None:
        """Algorithm 1: if σ(W) > limit, W ← W·limit/σ(W). Power iteration tracks σ in between."""
        matrix = self._weight * self._unit
        if exactly:
            self._right = np.linalg.svd(matrix, full_matrices=False)[2][0]
        self._left = matrix @ self._right
        self._left /= math.sqrt(self._left @ self._left) or 1.0
        self._right = self._left @ matrix
        self._norm = math.sqrt(self._right @ self._right)
        self._right /= self._norm or 1.0
        if self._norm > 1.0:
            self._weight /= self._norm

    def deflect_gradient(self) -> None:
        """At the cap, take the gradient through the scaling, so that steps run along the cap."""
        if self._norm > 0.98:
            outward = -float(np.vdot(self._gradient, self._weight))
            if outward > 0:
                self._gradient += (outward * self._left)[:, None] * self._right * self._unit
