"""Bounds on each state and command in its own unit, for continuous running.

    tᵢ = Γ·qᵢ + Σⱼ bⱼ·Σₖ|gᵢⱼ[k]| + ρ·sᵢ

qᵢ bounds a quantile of |signal i| when the recorded disturbances are replayed through the closed
loop. gᵢⱼ is the impulse response from a load on command j, and sᵢ is `ClosedLoop.shift_peaks`.
"""

import math
from collections.abc import Sequence

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.sls.blocks import cut, independent_block
from ct_adapt.sls.closed_loop import ClosedLoop
from ct_adapt.sls.linalg import spectral_radius
from ct_adapt.sls.problem import Problem
from ct_adapt.sls.promised_signals import promised_signals
from ct_adapt.sls.quantile import Promises, blocks_needed, quantile_bound, supported_share
from ct_adapt.sls.recorded import Segment, beside_acting, residuals
from ct_adapt.sls.responses import Gains
from ct_adapt.sls.sampled_models import largest_over_models

WARM_UP = 2  # blocks that are dropped at the start of each stretch
UNSTABLE_HEADROOM = 3.0  # on the commands of an unstable plant: a rule of thumb
_UNSTABLE_GROWTH = 1.5  # in one block, without control


class Evidence:
    """The data behind the promises, which the controller's design has not seen.

    `stretches` are unbroken parts of a recording of the problem's measured signals and commands.
    Without them, the disturbances of independent episodes, `rows`, are put back to back.
    """

    def __init__(
        self, problem: Problem, stretches: Sequence[Segment] = (), rows: Array | None = None
    ) -> None:
        self.rows = rows
        self._samples = [beside_acting(each, problem.delay) for each in stretches]

    def disturbances(self, model: Problem) -> list[Array]:
        """Return w (n, m) of the measured signals in each stretch, if the plant is this model."""
        nx, m = model.state_size, model.measured_size
        if self.rows is not None:
            return [self.rows[:, nx:].reshape(-1, nx)[:, :m]]
        return [residuals(model, each) for each in self._samples] or [np.empty((0, m))]


def signal_bounds(
    model: Problem, loop: ClosedLoop, evidence: Evidence, block: int, share: float, delta: float
) -> Array:
    """Return tᵢ of each signal in the loop around this model; infinite if it is unstable."""
    if not loop.is_stable:
        return np.full(model.measured_size + model.command_size, math.inf)
    sizes = np.abs(cut(_replayed(loop, evidence.disturbances(model)), block, WARM_UP))
    quantiles = np.array([quantile_bound(each, share, delta) for each in sizes])
    return np.asarray(model.promise.disturbance_scale * quantiles + loop.shift_allowance())


def make_promises(problem: Problem, gains: Gains, evidence: Evidence, delta: float) -> Promises:
    """Return what the evidence supports. Each bound is wrong with probability at most `delta`."""
    loop, signals = ClosedLoop(problem, gains), promised_signals(problem)
    if not loop.is_stable:
        return Promises({}, lack="the loop takes over 100,000 samples to settle")
    if problem.model_samples:
        delta -= 1 / (len(problem.model_samples) + 1)  # the true model may be worse than all
        if delta < 1e-6:
            return Promises({}, lack="the sampled models need a delta above 0.01")
    stretches = evidence.disturbances(problem)
    w = np.vstack(stretches)
    replayed = _replayed(loop, stretches)
    step = loop.period if evidence.rows is None else problem.horizon
    load_samples = math.ceil((problem.promise.load_time or 0) / problem.dt)
    memory = max(loop.memory(w.T @ w / max(len(w), 1)), load_samples)
    settled = [each[WARM_UP * memory :] for each in replayed]
    block = independent_block(settled, problem.promise.share, delta, memory, step)
    blocks = cut(replayed, block, WARM_UP).shape[1]
    share = supported_share(problem.promise.share, blocks, delta)
    empty = Promises({}, None, block, blocks, blocks_needed(problem.promise.share, delta))
    if share is None:
        return empty._replace(lack="the data are too short")

    def on_plant(A: Array, B: Array) -> Array:
        model = problem.with_plant(A, B)
        return signal_bounds(
            model, ClosedLoop(model, gains, problem), evidence, block, share, delta
        )

    bounds = largest_over_models(problem, on_plant)
    if lack := _saturation(problem, bounds[-problem.command_size :], block):
        return empty._replace(lack=lack)
    return empty._replace(
        bounds=dict(zip(signals.names, bounds.tolist(), strict=True)), share=share
    )


def _replayed(loop: ClosedLoop, stretches: list[Array]) -> list[Array]:
    """Return the signals (n, ·) of each stretch. They run as one, and each warms up anew."""
    signals = loop.replay(np.vstack(stretches))
    return np.split(signals, np.cumsum([len(w) for w in stretches[:-1]], dtype=int))


def _saturation(problem: Problem, commands: Array, block: int) -> str:
    """Say which command needs more room than its limits leave, since saturation voids a promise."""
    robot, names = problem.robot, promised_signals(problem).names[-problem.command_size :]
    holding = problem.holding_command(robot.reference)
    room = np.minimum(robot.highest - holding, holding - robot.lowest)
    is_unstable = spectral_radius(problem.A) > _UNSTABLE_GROWTH ** (1 / block)
    needed = commands * (UNSTABLE_HEADROOM if is_unstable else 1.0)
    for j in np.flatnonzero(needed > room):
        why = f" ({UNSTABLE_HEADROOM:g} times its bound, as the plant is unstable)"
        return (
            f"{names[j]} would saturate. It needs ±{needed[j]:.3g}{why if is_unstable else ''}, "
            f"and its limits leave ±{max(room[j], 0.0):.3g}. Widen them, cover a smaller shift, or "
            "design for a smaller command"
        )
    return ""
