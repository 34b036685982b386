"""A certified controller, with all that it takes to check the certificate again."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final, Literal

import numpy as np

from ct_adapt.arrays import Array, finite_array
from ct_adapt.errors import InputError, unknown_name
from ct_adapt.sls.certificate import HOLD_OUT, MODEL_BASED, PAC_BAYES, STEADY, Certificate
from ct_adapt.sls.checks import check_assumptions, check_noise, episode_rows
from ct_adapt.sls.monitor import Monitor
from ct_adapt.sls.paper import PaperCertificate
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.promises import Evidence, make_promises
from ct_adapt.sls.quantile import Promises
from ct_adapt.sls.recorded import Segment
from ct_adapt.sls.responses import Gains, delay_margin, growth
from ct_adapt.sls.sampled_models import largest_over_models
from ct_adapt.storage import PathLike, load_archive, save_archive

if TYPE_CHECKING:
    from ct_adapt.sls.controller import Controller

FORMAT_VERSION = 2  # in format 1 the problem has no `robot`, so nothing is declared of it
_AGREEMENT = 1e-6  # between a stored bound and the same one on another machine's linear algebra
_CANDIDATES = (STEADY, MODEL_BASED, HOLD_OUT, PAC_BAYES)

EPISODES: Final = "episodes"
# What promises rest on: a recording's unbroken stretches, or the certificate's own episodes.
PromiseData = Sequence[Segment] | Literal["episodes"] | None


class Posterior:
    """What `certify` returns and `load` reads. Its bounds are always computed, never just read.

    `promises` gives, by name, the bound that each state and command stays within for
    `promise_share` of all samples. If it is empty, `promised.lack` says why.

    These hold with probability 1 − δ over the data, for all disturbances within Wasserstein-1
    distance ρ of the data's distribution:

    - `bound`: the expected cost of one episode.
    - `running_bound`: the long-run expected cost per episode, with episodes back to back.

    Each counts an episode's cost up to `cost_cap` or `running_cost_cap`. Those are finite where
    the size of the noise was not declared.
    """

    def __init__(
        self,
        certificate: Certificate,
        candidates: Mapping[str, float],
        promise_from: PromiseData = None,
    ) -> None:
        self.certificate, self.disturbances = certificate, certificate.disturbances
        self.problem, self.gains = certificate.problem, certificate.gains
        self.spectral_radius = certificate.spectral_radius
        self.running_parts = certificate.running_parts(certificate.delta)
        self.parts = certificate.parts
        self.bound, self.running_bound = self.parts.total, self.running_parts.total
        if not math.isfinite(self.bound + self.running_bound):
            raise InputError("the bound is infinite")
        self.candidate = certificate.candidate
        self.candidates = {**candidates, self.candidate: self.bound}
        for array in (*self.gains, self.disturbances):
            array.setflags(write=False)
        self.cost_cap = certificate.cap(self.parts, certificate.delta)
        self.running_cost_cap = certificate.cap(self.running_parts, certificate.delta)
        self.promise_from = promise_from
        self.promised = self._make_promises()
        self.promises, self.promise_share = dict(self.promised.bounds), self.promised.share
        if self.problem.model_samples and not self.promises:  # a promise would have checked this
            largest_over_models(self.problem, self._zero_if_stable)

    def _zero_if_stable(self, A: Array, B: Array) -> Array:
        is_stable = growth(self.problem, self.gains, self.problem.delay, (A, B)) < 1
        return np.array([0.0 if is_stable else math.inf])

    def _make_promises(self) -> Promises:
        problem, source = self.problem, self.promise_from
        if source is None:
            lack = "no data were kept for them. Certify again, with the default method"
            return Promises({}, lack=lack)
        if isinstance(source, str):
            evidence = Evidence(problem, rows=self.certificate.rows)
        else:
            evidence = Evidence(problem, source)
        candidates = 1 if self.candidate == STEADY else 2  # the same data chose between two
        return make_promises(problem, self.gains, evidence, problem.delta / candidates)

    @cached_property
    def delay_margin(self) -> int:
        """Samples of delay, beyond the problem's, under which the loop stays stable; up to 20."""
        return delay_margin(self.problem, self.gains)

    def controller(self) -> "Controller":
        """Return a new controller, at the start of an episode."""
        from ct_adapt.sls.controller import Controller  # verifying needs no Numba
        from ct_adapt.sls.load_controller import LoadRejectingController

        kind = LoadRejectingController if self.problem.promise.load_time else Controller
        return kind(self.problem, self.gains)

    def monitor(self, alpha: float = 0.01, window: int = 20) -> Monitor:
        """Return a new monitor, whose chance of ever raising a false alarm is at most `alpha`."""
        return Monitor(self.certificate, self.running_bound, self.promised, alpha, window)

    def summary(self) -> dict[str, Any]:
        """Return the certificate as plain values."""
        problem, certificate = self.problem, self.certificate
        summary = {
            "promises": dict(self.promises),
            "promise_share": self.promise_share,
            "bound": self.bound,
            "running_bound": self.running_bound,
            **{name: getattr(problem, name) for name in ("delta", "rho", "horizon", "dt", "delay")},
            "delay_margin": self.delay_margin,
            "spectral_radius": self.spectral_radius,
            "noise": str(problem.noise),
            "robot": problem.robot.declared(),
            "estimated": list(problem.estimated),
            "episodes": len(self.disturbances),
            "candidate": self.candidate,
            "candidates": dict(self.candidates),
            "parts": self.parts._asdict(),
            "running_parts": self.running_parts._asdict(),
        }
        if certificate.is_capped:
            summary |= {"cost_cap": self.cost_cap, "running_cost_cap": self.running_cost_cap}
        if isinstance(certificate, PaperCertificate):
            summary |= {"kl": certificate.kl, "posterior_std": certificate.std}
        return summary

    def save(self, path: PathLike) -> None:
        """Write the problem, the controller, the data and the bounds, atomically."""
        entries = self.problem.to_mapping()
        arrays = {"disturbances": self.disturbances, **self.gains._asdict()}
        for group in (entries, entries["noise"]):
            for name in [name for name, value in group.items() if isinstance(value, np.ndarray)]:
                arrays[name] = group.pop(name)
        metadata = {
            "problem": entries,
            "bound": self.bound,
            "running_bound": self.running_bound,
            "candidate": self.candidate,
            "candidates": self.candidates,
        }
        if isinstance(self.certificate, PaperCertificate):
            metadata["posterior_std"] = self.certificate.std
            metadata["prior_about_lqr"] = self.certificate.about_lqr
        if self.promise_from is not None:
            metadata |= {"promises": self.promises, "promise_share": self.promise_share}
            if not isinstance(self.promise_from, str):
                arrays["recording"] = np.vstack([np.hstack(each) for each in self.promise_from])
                arrays["stretches"] = np.array([len(each.states) for each in self.promise_from])
        save_archive(path, "posterior", FORMAT_VERSION, metadata, arrays)

    @classmethod
    def load(cls, path: PathLike) -> "Posterior":
        """Read a posterior, recompute its certificate, and refuse it unless the two agree."""
        metadata, arrays = load_archive(path, "posterior", FORMAT_VERSION)
        try:
            posterior = cls._rebuild(metadata, arrays)
            posterior._check_stated(metadata)
        except InputError as error:
            raise InputError(f"posterior {path} is refused: {error}") from None
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"posterior {path} is damaged: {error!r}") from None
        return posterior

    def _check_stated(self, metadata: dict[str, Any]) -> None:
        promises = metadata.get("promises", {})
        pairs = [(name, metadata[name], getattr(self, name)) for name in ("bound", "running_bound")]
        pairs += [(f"promise for {n}", promises.get(n, 0), t) for n, t in self.promises.items()]
        for name, stated, found in pairs:
            if not math.isclose(float(stated), found, rel_tol=_AGREEMENT):
                raise InputError(
                    f"it states a {name} of {stated:.7g}, but its contents give {found:.7g}, "
                    "so it was edited"
                )
        if (
            len(promises) != len(self.promises)
            or metadata.get("promise_share") != self.promise_share
        ):
            raise InputError("it states promises that its contents do not give, so it was edited")

    @classmethod
    def _rebuild(cls, metadata: dict[str, Any], arrays: dict[str, Any]) -> "Posterior":
        entries = dict(metadata["problem"])
        entries |= {
            name: arrays[name] for name in ("A", "B", "Q", "R", "terminal") if name in arrays
        }
        if "covariance" in arrays:
            entries["noise"] = {**entries["noise"], "covariance": arrays["covariance"]}
        problem = Problem.from_mapping(entries)
        if not problem.noise.is_declared:
            raise InputError("it gives no size for the noise")
        rows = episode_rows(problem, arrays.pop("disturbances"))
        # Format 1 passed another test of independence, in which the states' units had a say.
        (check_noise if metadata["format_version"] == 1 else check_assumptions)(problem, rows)
        gains, candidate = _read_gains(problem, arrays), metadata["candidate"]
        others = {name: float(bound) for name, bound in metadata["candidates"].items()}
        for name in (candidate, *others):
            if name not in _CANDIDATES:
                raise unknown_name("candidate", name, _CANDIDATES)
        if candidate != PAC_BAYES:
            source = _read_promise_data(problem, arrays) if "promises" in metadata else None
            if candidate == STEADY and not gains.is_time_invariant:
                raise InputError("its steady controller has gains that vary")
            return cls(Certificate(problem, gains, rows, candidate), others, source)
        std = float(metadata["posterior_std"])
        if not 1e-12 < std < 1e12:
            raise InputError(f"its posterior has a standard deviation of {std}")
        about_lqr = metadata.get("prior_about_lqr") is True
        return cls(PaperCertificate(problem, gains, rows, std, about_lqr), others)


def _read_promise_data(problem: Problem, arrays: Mapping[str, Any]) -> PromiseData:
    if "recording" not in arrays:
        return EPISODES
    lengths, nu = arrays["stretches"], problem.command_size
    shape = int(lengths.sum()), problem.measured_size + nu
    stretches = np.split(
        finite_array("its recording", arrays["recording"], shape), lengths.cumsum()
    )
    return [Segment(each[:, :-nu], each[:, -nu:]) for each in stretches[:-1]]


def _read_gains(problem: Problem, arrays: Mapping[str, Array]) -> Gains:
    steps, start = (problem.horizon, problem.command_size), problem.augmented_size
    feedback = finite_array("its feedback gain", arrays["feedback"], (*steps, start))
    width = start + problem.horizon * problem.state_size
    history = finite_array("its history gain", arrays["history"], (*steps, width))
    if any(gain[:, start + k * problem.state_size :].any() for k, gain in enumerate(history)):
        raise InputError("its controller uses disturbances before they happen")
    return Gains(feedback, history)
