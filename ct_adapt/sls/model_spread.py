"""How far a fitted model may be from the truth, as the factors from which models are drawn."""

from typing import Any, NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.sls.values import known_keys, numbers

# A true model that is exchangeable with the draws is worse than all of them once in 100 times.
SAMPLES = 99
_DIGITS = 8  # of a stored factor


class ModelSpread(NamedTuple):
    """Row i of a sampled [A, B] is centre[i] + (rows·Z)[i]·columns[i], with Z standard normal.

    centre (m, k): the fitted rows, one for each measured signal. With outputs they are of a higher
        order than A, whose last columns are zero.
    rows (m, m): a factor of the residuals' covariance.
    columns (m, k, k), or (1, k, k) if all rows share it.
    """

    centre: Array
    rows: Array
    columns: Array

    @classmethod
    def rounded(cls, centre: Array, rows: Array, columns: Array) -> "ModelSpread":
        """Return the spread with factors that are short to write down."""
        shorten = np.vectorize(lambda value: float(f"{value:.{_DIGITS}g}"))
        return cls(centre, shorten(rows), shorten(columns))

    @classmethod
    def read(cls, value: Any, shape: tuple[int, int]) -> "ModelSpread":
        """Read the entry `model_spread` of a problem whose fitted rows have this shape."""
        given = value._asdict() if isinstance(value, cls) else value
        given = known_keys("model_spread", given, cls._fields)
        spread = cls(*(numbers(f"model_spread's {name}", given.get(name)) for name in cls._fields))
        signals, width = shape
        if (
            spread.centre.shape != shape
            or spread.rows.shape != (signals, signals)
            or spread.columns.shape not in ((signals, width, width), (1, width, width))
            or not spread.rows.any(axis=1).all()
        ):
            raise InputError("model_spread does not fit A and B: run identify again, or delete it")
        return spread

    def to_mapping(self) -> dict[str, Any]:
        """Return what `read` reads, as plain values."""
        return {name: array.tolist() for name, array in self._asdict().items()}

    def draws(self) -> Array:
        """Return the sampled rows (99, m, k). They are the same on every machine."""
        normal = np.random.RandomState(0).standard_normal((SAMPLES, *self.centre.shape))
        return self.centre + ((self.rows @ normal)[:, :, None] @ self.columns)[:, :, 0]
