"""What is declared about the disturbances of one episode, the row (x0, w0, ..., w(T-1))."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.settings import Settings, setting
from ct_adapt.sls.linalg import operator_norm, square_root
from ct_adapt.sls.values import LARGEST_ENTRY, known_keys, semidefinite

_SIZES = {"gaussian": ("std", "covariance"), "bounded": ("radius",), "any": ("rms",)}
_RANGE: dict[str, Any] = {"minimum": 1 / LARGEST_ENTRY, "maximum": LARGEST_ENTRY}


@dataclass(frozen=True)
class NoiseSettings(Settings):
    """The entries of `noise`, but for `covariance`."""

    kind: str = setting("any", "What is known of the tails.", choices=tuple(_SIZES))
    std: float | None = setting(None, "`gaussian`: the covariance is at most std²·I.", **_RANGE)
    radius: float | None = setting(None, "`bounded`: no row is longer than this.", **_RANGE)
    rms: float | None = setting(None, "`any`: E‖row‖² is at most rms².", **_RANGE)


@dataclass(frozen=True, eq=False)
class Noise:
    """A kind of noise and its size, which is the std, radius or rms, or else a covariance."""

    kind: str
    size: float | None = None
    covariance: Array | None = None

    @classmethod
    def read(cls, value: Any, width: int) -> "Noise":
        """Return the noise that a problem's `noise` entry declares for rows of this width."""
        if isinstance(value, Noise):
            value = value.to_mapping()
        elif value is None or isinstance(value, str):
            value = {"kind": value or "any"}
        sizes = known_keys("noise", value, ["kind", "std", "covariance", "radius", "rms"])
        implied = next((kind for kind, names in _SIZES.items() if set(names) & set(sizes)), "any")
        kind = NoiseSettings(kind=sizes.pop("kind", implied)).kind
        if len(sizes) > 1 or not set(sizes) <= set(_SIZES[kind]):
            wanted, given = " or ".join(_SIZES[kind]), " and ".join(sizes)
            raise InputError(f"noise of kind {kind} takes {wanted}, not {given}")
        if "covariance" in sizes:
            covariance = semidefinite("noise covariance of a whole row", sizes["covariance"], width)
            if not covariance.any():
                raise InputError("the noise covariance is zero")
            return cls(kind, covariance=covariance)
        return cls(kind, getattr(NoiseSettings(**sizes), _SIZES[kind][0]))

    def to_mapping(self) -> dict[str, Any]:
        """Return what `read` reads."""
        if self.covariance is not None:
            return {"kind": self.kind, "covariance": self.covariance}
        return {"kind": self.kind, _SIZES[self.kind][0]: self.size}

    @property
    def is_declared(self) -> bool:
        """Whether the size is known, or still to be taken from data."""
        return self.size is not None or self.covariance is not None

    def scaled(self, matrix: Array) -> Array:
        """Return DΣ^½, or D times the size, for a matrix D on the last entries of a row."""
        if self.size is not None:
            return self.size * matrix
        return matrix @ self._root[-matrix.shape[1] :]

    def spread(self, matrix: Array, norm: float) -> float:
        """Return ‖scaled(matrix)‖, given the matrix's operator norm."""
        return operator_norm(self.scaled(matrix)) if self.size is None else self.size * norm

    @cached_property
    def largest(self) -> float:
        """The size, or the largest standard deviation that the covariance allows."""
        return operator_norm(self._root) if self.size is None else self.size

    @cached_property
    def _root(self) -> Array:
        assert self.covariance is not None
        return square_root(self.covariance)

    def __str__(self) -> str:
        if not self.is_declared:
            return f"of kind {self.kind}"
        if self.size is None:
            return "Gaussian, with at most the declared covariance"
        return {
            "gaussian": f"Gaussian, with a standard deviation of at most {self.size:.4g}",
            "bounded": f"bounded in norm by {self.size:.4g}",
            "any": f"of any tails, with a root mean square norm of at most {self.size:.4g}",
        }[self.kind]
