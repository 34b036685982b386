"""The tuned constants of the law `ensemble`.

They were set with `python -m benchmarks.adaptation`, on every part but `car`, `held_out` and
`urdf_held_out`, which are the checks. Times are in ticks, and memories in labels.
"""

from typing import NamedTuple

import numpy as np

from ct_adapt.arrays import Array

# The features. Their number and order are also the format of the saved filters.
FEW_UNITS = 40  # a network with no more inputs and hidden units gets the smaller sets
SMALL_SET, LARGE_SET = 32, 64
SPREAD_ROWS = 1024  # inputs on which the features are whitened
SPREAD_SHARE = 0.7  # of a second typical input, added to each of those
WAVELENGTH = 2.0  # the cosines' phase moves by about a radian in this many standard deviations
# Shares of the largest variance, below which a component is no longer magnified.
UNITS_FLOOR, OUTPUTS_FLOOR, COSINES_FLOOR = 0.01, 0.02, 1e-4
# Novelty is the features' squared length over its usual value, which is a clipped running mean.
NOVELTY_MEMORY, NOVELTY_CLIP = 1000.0, 4.0

# The filters. Only the KEPT kind builds on an arm's adapted physics, and enters the saved model.
KEPT, APART, FADING, SMOOTH = 0.0, 1.0, 2.0, 3.0  # FADING weights decay over the drift time
# Prior variances, in units of the labels' noise, of the components, of the outputs and bias, and
# of the offset. Then the drift time, the offset's time, and the kind.
DRIFT_TIME, OFFSET_TIME, KIND = 3, 4, 5
_STEADY = (0.05, 0.3, 0.015, 1e6, 100.0, KEPT)  # nearly a plain regression; it must come first
_MODERATE = (1.0, 1.0, 1.0, 1e6, 100.0, KEPT)  # for errors that last, as late labels need
_CLOSE = (10.0, 100.0, 5.0, 1e7, 10.0, KEPT)  # a freer fit, under a wandering offset
_QUICK = (100.0, 300.0, 1.5, 2e3, 1000.0, KEPT)  # follows a plant that changes
_LOCAL = (30.0, 30.0, 1.0, 300.0, 30.0, FADING)  # fits the present stretch of the motion
_PRECISE = (3e4, 1e4, 0.01, 1e10, 10.0, SMOOTH)  # it must come last
_WITHOUT_PHYSICS = (*_STEADY[:KIND], APART)  # in case the URDF misleads

LONGEST_DRIFT = 1000.0  # a pause counts as no longer, so a restart does not undo what was learned
PRECISE_MARGIN = 0.5  # of the other members' range, by which the precise one may lie outside it
LEAP_AGREEMENT = 0.25  # of a leap of the residual; the label must have leapt as far, to within this

# Mixing.
LASTING_POWER = 4  # a member's weight is its lasting loss to the minus this power
LOSS_DECAYS = np.array([0.95, 0.998, 0.998])  # per label: the latest, recent and lasting loss
LARGEST_POOLING = 0.4  # the most that the other targets count against one's own logarithm of a loss
SNAPSHOT_LABELS = 100  # between two copies of the weights, on which the lasting loss is scored
LONG_OUTAGE = 0.99  # the share overdue, after about 1,000 ticks, from which the kept model predicts

# The correction from the latest labels.
# Each recent value moves this far towards the one before it: plain lags, then ever longer averages.
LABEL_SHIFTS = np.array([1.0, 1.0, 1.0, 1.0, 0.5, 0.3, 0.15, 0.1])
RESIDUAL_SHIFTS = np.array([1.0, 1.0, 0.5, 0.2])
OUTPUT_BLENDS = np.array([1.0, 0.2])  # per sample, of the network's smoothed outputs
MOST_INPUTS = 8  # the inputs' changes are used only if there are no more
LARGEST_CHANGE, CHANGE_MEMORY = 6.0, 1000.0  # of an input, in its usual changes
CORRECTION_PRIOR, CHANGE_PRIOR, CORRECTION_DECAY = 0.05, 0.01, 1.0 - 1e-6
CORRECTION_LOSS_DECAY, CORRECTION_POWER = 0.99, 4
NOISE_MEMORY, ERROR_MEMORY = 50.0, 500.0
AGE_TOLERANCE, AGE_TOLERANCE_SHARE = 1.05, 0.1  # ticks, plus a share of the usual age
WARM_UP, WARM_UP_PER_TICK = 20.5, 2.0  # labels, plus some for each tick of the usual age

# Shrinkage: the sums' decay per label, and k and m of that module.
SHRINKAGE_DECAY, PRESENT_WEIGHT, SMALL_CHANGE = 0.998, 3.0, 5.0

# The filter on an arm's physics.
PAYLOAD_DRIFT_TIME, ARM_DRIFT_TIME = 1e7, 1e5  # a new payload is noticed, and need not drift
NEW_PAYLOAD = 16.0  # the squared standard errors by which a mass must stand out
NEW_PAYLOAD_SHARE = 0.3  # of that mass squared, which each label adds to the payload's variance
DOUBTFUL_LABELS = 5.0  # near a standstill, so many labels share one error
LARGEST_SURPRISE = 4.0  # squared standard errors, beyond which a label counts ever less
LEVEL_MEMORY, LEVEL_CLIP, HIGHEST_LEVEL = 200.0, 9.0, 1e4  # of the noise, over that in training
LEAST_NOISE = 1e-10  # of a label's prior variance, which keeps the covariance positive


class Tuning(NamedTuple):
    """What has changed since the first release. A saved state goes on under its own tuning."""

    filters: Array
    recent_power: float = 10.0  # a member's weight is its recent loss to the minus this power,
    latest_power: float = 1.5  # times its latest loss to the minus this one
    pooling: float = 0.7  # how far each target's losses give way to those of all targets
    caution: float = 0.4  # the plainest predictions gain weight as the labels' age to this power
    bold_novelty: float = 3.0  # beyond it, the other members are drawn to the steady one
    largest_novelty: float = 30.0  # beyond it, the features are scaled down
    history: float = 1.0  # 0 if the correction is to use no residuals, outputs or inputs
    evidence: float = 8.0  # see `shrinkage`; 0 for none


_FILTERS = [_STEADY, _MODERATE, _CLOSE, _QUICK, _LOCAL, _PRECISE]
TUNING = Tuning(np.array(_FILTERS))
PHYSICS_TUNING = Tuning(np.array([*_FILTERS[:-1], _WITHOUT_PHYSICS, _PRECISE]))
FIRST_TUNING = Tuning(
    np.array([_STEADY, _CLOSE, _QUICK, _PRECISE]),
    recent_power=16.0,
    latest_power=4.0,
    pooling=0.0,
    caution=0.0,
    bold_novelty=np.inf,
    largest_novelty=np.inf,
    history=0.0,
    evidence=0.0,
)
