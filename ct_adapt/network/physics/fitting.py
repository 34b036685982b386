"""Fit an arm's physics to a log: the links' parameters, each joint's gain, and its friction.

The efforts are bilinear in the gains and the links' parameters, so the fit takes Gauss-Newton steps
on their posterior, with the URDF as the prior. The masses in the URDF set the gains' common scale,
unless the efforts turn out to be in N·m.
"""

from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.jit import jit
from ct_adapt.network.physics import motion
from ct_adapt.network.physics.model import (
    CORRECTIONS,
    FIRST_MOMENT,
    GAIN,
    MOMENTS,
    OWN,
    PAYLOAD,
    Physics,
)
from ct_adapt.network.physics.motion import (
    ARMATURE,
    COSINE,
    DRY,
    ESTIMATES,
    FIRST_ESTIMATE,
    LOAD,
    SINE,
    TERMS,
)
from ct_adapt.network.samples import Indices, thinned
from ct_adapt.robot.dynamics import Dynamics

# Check a change with `python -m benchmarks.adaptation --only urdf`.
_MOST_ROWS = 3000
_STEPS = 8  # of Gauss-Newton, from each start
_STAMP_TRUSTS = (1.0, 0.03)
_FIRST_MIX = np.eye(ESTIMATES)[1]
_LINK_DOUBT = 2.0  # times the spread that `Dynamics` gives, since many URDFs are poor
_TORQUE_DOUBT = 0.03  # of a gain of 1, for efforts in N·m
_CURRENT_DOUBT = 3.0  # of the typical gain
_SPRING_DOUBT, _LOAD_DOUBT = 0.05, 0.1  # of the effort's spread; and friction's share of the load
_OUTLIER = 4.0  # RMS errors, beyond which a sample counts ever less
_SURE = 0.2  # a doubt below which friction is known
# How far things may change after training.
_CORRECTION_SPREAD = 1.5  # standard deviations of the fit
_FRICTION_CHANGE, _LOAD_CHANGE = 0.05, 0.03
_GAIN_CHANGE, _MOMENT_CHANGE = 0.02, 0.01


class Findings(NamedTuple):
    """What a fit says, for each joint in the unit of its signal. Doubts are standard deviations."""

    gains: Array  # per N·m, or per N
    gain_doubts: Array
    dry_friction: Array
    viscous_friction: Array  # per rad/s, or per m/s
    extra_mass: float  # kg at the tip, beyond the URDF
    extra_mass_doubt: float


class _Estimate(NamedTuple):
    """The unknowns are z, as in `Dynamics.identifiable`, and then [f, k] of each joint."""

    values: Array
    precision: Array
    errors: Array  # (rows, n)
    cost: float  # minus twice the logarithm of the evidence


class _Log:
    """The rows that are fitted, under one way of deriving accelerations."""

    def __init__(
        self, dynamics: Dynamics, t: Array, x: Array, y: Array, rows: Indices, timing: Array
    ) -> None:
        joints = dynamics.size
        self.dynamics, self.timing, self.y = dynamics, timing, y[rows]
        self.q, self.v = x[rows, :joints], x[rows, joints : 2 * joints]
        speeds = np.sqrt(np.mean(self.v**2, axis=0))
        self.speeds = np.maximum(speeds, max(0.1 * speeds.max(), 1e-3))
        self.scale = np.maximum(self.y.std(axis=0), 1e-6 * np.abs(self.y).max() + 1e-12)
        self.states = np.stack([motion.new_motion(joints)] * (len(rows) + 1))
        _fill_states(timing, self.speeds, t, x, rows, self.states)
        self.spread = np.hstack([_LINK_DOUBT * dynamics.link_spread, dynamics.payload_spread])
        self.use(_FIRST_MIX)

    def use(self, mix: Array) -> None:
        """Derive the accelerations with this mix of their estimates."""
        self.mix, accelerations = mix, mix @ self.states[:-1, FIRST_ESTIMATE:]
        regressor = self.dynamics.regressor(self.q, self.v, accelerations)
        self.nominal, self.effects = regressor @ self.dynamics.nominal, regressor @ self.spread
        self.terms = np.empty((*self.y.shape, TERMS))
        _fill_terms(self.states, self.speeds, accelerations, self.terms)

    def split(self, values: Array) -> tuple[Array, Array, Array]:
        """Return z, f (n, TERMS) and k (n,)."""
        z, own = np.split(values, [self.spread.shape[1]])
        return z, own.reshape(-1, TERMS + 1)[:, :-1], own[TERMS :: TERMS + 1]

    def links(self, values: Array) -> Array:
        """Return the links' parameters π (10·n,)."""
        return np.asarray(self.dynamics.nominal + self.spread @ self.split(values)[0])

    def linearised(self, values: Array) -> tuple[Array, Array]:
        """Return the errors (rows, n), and each effort's gradient in [z, its f, its k]."""
        z, f, gains = self.split(values)
        torques, terms = self.nominal + self.effects @ z, self.terms.copy()
        slopes = 1 + f[:, LOAD] * terms[..., LOAD] * np.sign(gains * torques)
        terms[..., LOAD] *= np.abs(gains * torques)
        errors = self.y - gains * torques - np.einsum("knt,nt->kn", terms, f)
        parts = (slopes * gains)[..., None] * self.effects, terms, (slopes * torques)[..., None]
        return errors, np.concatenate(parts, axis=2)


def fit_physics(
    dynamics: Dynamics, t: Array, x: Array, y: Array, labelled: Indices, period: float
) -> tuple[Physics, Findings]:
    """Fit the efforts `y` (k, n) in the rows `labelled`; `x` begins [positions, velocities]."""
    rows = thinned(labelled, _MOST_ROWS)
    # Errors last for a good part of a motion, so neighbouring rows say much the same.
    rows_per_fact = max(1.0, 0.25 / period * len(rows) / len(labelled))
    fits = []
    for trust in _STAMP_TRUSTS if np.std(np.diff(t)[np.diff(t) >= 0]) > 0.01 * period else (1.0,):
        log = _Log(dynamics, t, x, y, rows, np.array([period, trust]))
        gains = _separate_gains(log)
        start = _posterior(log, _prior(log, gains, is_torque=False), gains, rows_per_fact)
        log.use(_best_mix(log, start))
        fits.append((np.log(log.linearised(start.values)[0].std(axis=0) + 1e-300).sum(), log))
    log = min(fits, key=lambda fit: fit[0])[1]

    # A poor URDF can give a gain the wrong sign, so start from equal gains too.
    gains, ones = _separate_gains(log), np.ones(dynamics.size)
    starts = (gains, False), (np.median(np.abs(gains)) * ones, False), (ones, True)
    best = min(
        (
            _posterior(log, _prior(log, gains, is_torque), start, rows_per_fact)
            for start, is_torque in starts
        ),
        key=lambda estimate: estimate.cost,
    )
    physics, findings = _physics(log, best)
    efforts, doubts = physics.efforts_and_doubts(t, x)
    noise = _noise((y - efforts)[labelled], doubts[labelled], log.scale)
    return Physics({**physics.arrays, "noise": noise}), findings


def _separate_gains(log: _Log) -> Array:
    """Return the gains with which the URDF's torques fit each joint alone."""
    gains, weights = np.zeros((2, log.y.shape[1]))
    for j, y in enumerate(log.y.T):
        columns = np.column_stack([log.terms[:, j, :SINE], y])
        both = np.column_stack([log.nominal[:, j], y])
        left = both - columns[:, :-1] @ np.linalg.lstsq(columns[:, :-1], both, rcond=1e-6)[0]
        gains[j] = left[:, 0] @ left[:, 1] / (left[:, 0] @ left[:, 0] + 1e-12)
        weights[j] = left[:, 0].std()
    # A joint that bears next to nothing, as at the wrist, starts with the others' size of gain.
    is_clear = weights > 0.03 * weights.max()
    typical = np.median(np.abs(gains[is_clear])) if is_clear.any() else 0.0
    return np.where(is_clear, gains, typical) if typical > 0 else np.ones(len(gains))


def _prior(log: _Log, gains: Array, is_torque: bool) -> tuple[Array, Array]:
    """Return the unknowns' means and standard deviations."""
    means, doubts = np.zeros((len(gains), TERMS + 1)), np.tile(log.scale[:, None], TERMS + 1)
    doubts[:, [SINE, COSINE]] *= _SPRING_DOUBT
    doubts[:, LOAD] = _LOAD_DOUBT
    means[:, 0] = log.y.mean(axis=0)
    doubts[:, 0] += np.abs(means[:, 0])
    typical = np.median(np.abs(gains))
    means[:, -1] = 1.0 if is_torque else typical
    doubts[:, -1] = _TORQUE_DOUBT if is_torque else _CURRENT_DOUBT * np.maximum(typical, abs(gains))
    zeros = np.zeros(log.spread.shape[1])
    return np.append(zeros, means), np.append(zeros + 1, doubts)


def _posterior(
    log: _Log, prior: tuple[Array, Array], gains: Array, rows_per_fact: float
) -> _Estimate:
    """Return the most probable unknowns, starting from these gains."""
    (means, doubts), shared = prior, log.spread.shape[1]
    values = means.copy()
    values[shared + TERMS :: TERMS + 1] = gains
    for step in range(_STEPS + 1):
        errors, gradients = log.linearised(values)
        noise = log.scale if step == 0 else _robust_rms(errors) + 1e-4 * log.scale
        weights = 1 / (rows_per_fact * (noise**2 + (step > 0) * (errors / _OUTLIER) ** 2))
        precision, pull = np.diag(doubts**-2.0), (means - values) / doubts**2
        for j in range(len(gains)):
            own = shared + (TERMS + 1) * j
            columns = np.r_[:shared, own : own + TERMS + 1]
            weighted = gradients[:, j].T * weights[:, j]
            precision[np.ix_(columns, columns)] += weighted @ gradients[:, j]
            pull[columns] += weighted @ errors[:, j]
        scaled = doubts[:, None] * precision * doubts
        if step < _STEPS:
            values = values + doubts * np.linalg.solve(scaled, doubts * pull)
    cost = 2 * len(errors) / rows_per_fact * np.log(noise).sum() + np.linalg.slogdet(scaled)[1]
    return _Estimate(values, precision, errors, cost + np.sum(((values - means) / doubts) ** 2))


def _robust_rms(errors: Array) -> Array:
    """Return each column's RMS, with its largest hundredth clipped."""
    sizes = np.abs(errors)
    return np.asarray(np.sqrt(np.mean(np.minimum(sizes, np.quantile(sizes, 0.99, 0)) ** 2, axis=0)))


def _best_mix(log: _Log, estimate: _Estimate) -> Array:
    """Return the mix of the acceleration's estimates, adding up to 1, with the least error."""
    mix, columns = log.mix, []
    for one in np.eye(ESTIMATES):
        log.use(one)
        columns.append(log.linearised(estimate.values)[0])
    log.use(mix)
    noise = _robust_rms(estimate.errors) + 1e-4 * log.scale
    errors = (np.array(columns) / np.hypot(noise, estimate.errors / _OUTLIER)).reshape(
        ESTIMATES, -1
    )
    gram = errors @ errors.T + 1e-3 * errors.shape[1] * np.eye(ESTIMATES)
    weights = np.linalg.solve(gram, np.ones(ESTIMATES))
    return np.asarray(weights / weights.sum())


def _physics(log: _Log, estimate: _Estimate) -> tuple[Physics, Findings]:
    dynamics, (z, f, gains) = log.dynamics, log.split(estimate.values)
    noise = _robust_rms(estimate.errors) + 1e-4 * log.scale
    covariance = np.linalg.inv(estimate.precision)
    _, _, gain_doubts = log.split(np.sqrt(np.diag(covariance)))
    # The gains' common scale is no matter for a payload: only how each stands to the surest.
    places = len(z) + TERMS + (TERMS + 1) * np.arange(len(gains))
    surest = places[np.argmax(np.abs(gains) / gain_doubts)]
    explained = covariance[places, surest] ** 2 / covariance[surest, surest]
    relative_doubts = np.sqrt(np.maximum(gain_doubts**2 - explained, 0.0))

    # The corrections are the directions that the log left open, and that matter in other motions.
    doubts = np.linalg.inv(np.linalg.cholesky(estimate.precision[: len(z), : len(z)])).T
    effects = dynamics.regressor(*dynamics.random_motions(100)) @ log.spread @ doubts
    axes = np.linalg.svd(np.vstack(effects * (gains / noise)[:, None]), full_matrices=False)[2]
    corrections = log.spread @ doubts @ axes[:CORRECTIONS].T

    dry = f[:, DRY:ARMATURE].sum(axis=1)
    change = _FRICTION_CHANGE * (np.abs(dry) + np.abs(f[:, motion.VISCOUS]) + noise)
    own = np.tile(change[:, None], OWN)
    own[:, LOAD] = _LOAD_CHANGE
    own[:, GAIN] = _GAIN_CHANGE * np.abs(gains) + 1e-12
    own[:, FIRST_MOMENT:] = (_MOMENT_CHANGE * np.abs(gains) + relative_doubts / 2 + 1e-12)[:, None]
    start = np.column_stack([f, gains, np.zeros((len(gains), MOMENTS))])
    physics = Physics(
        {
            **dynamics.tree._asdict(),
            "bodies": np.column_stack(
                [dynamics.payload_spread, corrections, log.links(estimate.values)]
            ).T,
            "timing": log.timing,
            "speeds": log.speeds,
            "mix": log.mix,
            "parameters": np.r_[np.zeros(PAYLOAD + CORRECTIONS), start.ravel()],
            "spreads": np.r_[np.ones(PAYLOAD), [_CORRECTION_SPREAD] * CORRECTIONS, own.ravel()],
            "noise": np.ones((4, len(gains))),
        }
    )
    mass = len(z) - PAYLOAD
    return physics, Findings(
        gains,
        gain_doubts,
        dry,
        f[:, motion.VISCOUS] / log.speeds,
        extra_mass=dynamics.payload_mass * float(z[mass]),
        extra_mass_doubt=dynamics.payload_mass * float(np.sqrt(covariance[mass, mass])),
    )


def _noise(errors: Array, doubts: Array, scale: Array) -> Array:
    """Return the rows of a model's noise, from its errors and their doubts (k, n)."""
    least, squares = (1e-3 * scale) ** 2, errors**2
    is_sure = doubts <= np.maximum(np.quantile(doubts, 0.2, axis=0), _SURE)
    sure = np.average(squares, axis=0, weights=is_sure) + least
    excess = np.average(squares - sure, axis=0, weights=np.minimum(doubts, 1.0) ** 2)
    doubtful = np.maximum(excess, sure)
    errors = errors * np.sqrt(sure / (sure + doubtful * doubts**2))
    total = _robust_rms(errors) ** 2 + 2 * least
    lags = np.unique(np.geomspace(1, max(1, len(errors) // 8), 30).astype(int))
    reached = np.array([_robust_rms(errors[lag:] - errors[:-lag]) ** 2 / 2 for lag in lags])
    white = np.clip(reached[0], np.maximum(0.02 * total, least), 0.9 * total)
    is_faded = reached > white + 0.63 * (total - white)
    times = lags[np.minimum((~is_faded).sum(axis=0), len(lags) - 1)]
    return np.array([white, total - white, doubtful, times])


@jit(lean=True)
def _fill_states(
    timing: Array, speeds: Array, t: Array, x: Array, rows: Indices, states: Array
) -> None:
    """Keep the filters' state at each of `rows`. The last of `states` is the running one."""
    joints, state, filled = speeds.size, states[rows.size], 0
    for k in range(rows[-1] + 1):
        motion.advance(state, timing, speeds, t[k], x[k, :joints], x[k, joints : 2 * joints])
        if k == rows[filled]:
            for i in range(state.size):
                states[filled].flat[i] = state.flat[i]
            filled += 1


@jit(lean=True)
def _fill_terms(states: Array, speeds: Array, accelerations: Array, terms: Array) -> None:
    for k in range(len(terms)):
        for j in range(speeds.size):
            motion.fill_terms(states[k], j, speeds[j], accelerations[k, j], terms[k, j])
