"""What an arm's logged positions and velocities say of its accelerations and its friction.

Logs differ: velocities are noisy, filtered or late. So each is differentiated at several
bandwidths, as is the rate of each position, and training finds the mix that explains the efforts
best. A gap in the log, or a glitch, starts the filters afresh.
"""

import math

import numpy as np

from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.samples.wrap import short_way

_FILTER_PERIODS = np.array([0.3, 1.5, 4.0, 10.0, 25.0])  # time constants of the differentiators
_SLIP_TIMES = np.array([0.003, 0.03])  # s at the usual speed, in which dry friction turns round
_LONGEST_GAP = 25.0  # periods; after a longer one the filters start afresh
# A position's step may disagree with its velocities by so many usual speeds, and so many rad.
_GLITCH_SPEEDS, _GLITCH_STEP = 10.0, 0.01
_FIRST_DOUBT, _SETTLING = 3.0, 0.9  # the doubt of fresh filters, and its decay in each sample
_STICKING = 0.1  # of the usual speed

ESTIMATES = 2 * len(_FILTER_PERIODS)  # of the acceleration: from velocities, then from positions
# Rows of the state, which has a column for each joint. The stamps and freshness are in the first.
_STAMP, _STEADY_STAMP, _POSITION, _VELOCITY, _RATE, _FRESHNESS, _SLIP = range(7)
FIRST_ESTIMATE = _SLIP + len(_SLIP_TIMES)
ROWS = FIRST_ESTIMATE + ESTIMATES

# Each joint's own terms. Five shapes of dry friction start at DRY, the last two with hysteresis.
OFFSET, VISCOUS, DRY, ARMATURE, JERK, SINE, COSINE, LOAD, TERMS = 0, 1, 2, 7, 8, 9, 10, 11, 12
_DRY_WIDTHS = np.array([0.02, 0.15, 0.7])  # of the usual speed
_SLOW_ESTIMATE = FIRST_ESTIMATE + 3
_RAMP = 0.5  # s; the usual acceleration is the usual speed over this


def new_motion(joints: int) -> Array:
    """Return the state before any sample."""
    state = np.zeros((ROWS, joints))
    state[_STAMP] = np.inf
    return state


@inner(lean=True)
def forget(state: Array) -> None:
    """Start afresh with the next sample."""
    state[_STAMP] = np.inf


@inner(lean=True)
def advance(state: Array, timing: Array, speeds: Array, t: float, q: Array, v: Array) -> bool:
    """Take in a sample, and return False if it is a glitch.

    timing: the usual period, and how far a stamp is believed over an even beat, from 0 to 1.
    speeds (n,): each joint's usual speed.
    """
    period, trust = timing[0], timing[1]
    is_first = not 0.0 <= t - state[_STAMP, 0] <= _LONGEST_GAP * period
    elapsed = t - state[_STEADY_STAMP, 0]
    beats = period * max(1.0, np.rint(elapsed / period))
    dt = max(beats + trust * (elapsed - beats), 0.05 * period)
    is_glitch = False
    for j in range(0 if is_first else speeds.size):
        step = short_way(q[j] - state[_POSITION, j])
        miss = max(abs(step - v[j] * dt), abs(step - state[_VELOCITY, j] * dt))
        is_glitch |= miss > _GLITCH_STEP + _GLITCH_SPEEDS * speeds[j] * max(dt, period)
    is_first |= is_glitch
    state[_STAMP, 0], state[_STEADY_STAMP, 0] = t, t if is_first else t - elapsed + dt
    state[_FRESHNESS, 0] = _FIRST_DOUBT if is_first else _SETTLING * state[_FRESHNESS, 0] + 1e-9
    for j in range(speeds.size):
        step = short_way(q[j] - state[_POSITION, j])
        rate = v[j] if is_first else step / dt
        if is_first:
            state[_SLIP:FIRST_ESTIMATE, j] = math.tanh(v[j] / (_DRY_WIDTHS[0] * speeds[j]))
            state[FIRST_ESTIMATE:, j] = 0.0
        else:
            for i, time in enumerate(_SLIP_TIMES):  # Dahl's model
                turned = -math.expm1(-abs(step) / (time * speeds[j]))
                state[_SLIP + i, j] += turned * (math.copysign(1.0, step) - state[_SLIP + i, j])
            slopes = (v[j] - state[_VELOCITY, j]) / dt, (rate - state[_RATE, j]) / dt
            for i, periods in enumerate(_FILTER_PERIODS):
                share = dt / (dt + periods * period)
                for source in range(2):
                    row = FIRST_ESTIMATE + source * len(_FILTER_PERIODS) + i
                    state[row, j] += share * (slopes[source] - state[row, j])
        state[_POSITION, j], state[_VELOCITY, j], state[_RATE, j] = q[j], v[j], rate
    return not is_glitch


@inner(lean=True)
def doubt(state: Array, j: int, speed: float) -> float:
    """Return about 1 where joint j sticks or turns round, so that its friction is unknown.

    It is 0 in a steady motion, and larger while the filters settle.
    """
    is_slow = math.exp(-abs(state[_VELOCITY, j]) / (_STICKING * speed))
    return max(is_slow, 1.0 - abs(state[FIRST_ESTIMATE - 1, j])) + state[_FRESHNESS, 0]


@inner(lean=True)
def fill_terms(state: Array, j: int, speed: float, acceleration: float, terms: Array) -> None:
    """Fill joint j's own terms (TERMS,), each of about unit size.

    LOAD holds only the direction of friction: it is to be multiplied by the joint's load.
    """
    v = state[_VELOCITY, j] / speed
    terms[OFFSET], terms[VISCOUS] = 1.0, v
    for i, width in enumerate(_DRY_WIDTHS):
        terms[DRY + i] = v / math.sqrt(v * v + width * width)
    for i in range(len(_SLIP_TIMES)):
        terms[DRY + len(_DRY_WIDTHS) + i] = state[_SLIP + i, j]
    terms[ARMATURE] = _RAMP * acceleration / speed
    terms[JERK] = _RAMP * (acceleration - state[_SLOW_ESTIMATE, j]) / speed
    terms[SINE], terms[COSINE] = math.sin(state[_POSITION, j]), math.cos(state[_POSITION, j])
    terms[LOAD] = state[_SLIP, j]
