"""The tuned constants of the law `ensemble`.

They were set with `python -m benchmarks.adaptation`, on every part but `car`, which is the check.
Times are in ticks, and memories in labels.
"""

import numpy as np

# The features. Their number and order are also the format of the saved filters.
FEW_UNITS = 40  # a network with no more inputs and hidden units gets the smaller sets
SMALL_SET, LARGE_SET = 32, 64
SPREAD_ROWS = 1024  # inputs on which the features are whitened
SPREAD_SHARE = 0.7  # of a second typical input, added to each of those
WAVELENGTH = 2.0  # the cosines' phase moves by about a radian in this many standard deviations
# Shares of the largest variance, below which a component is no longer magnified.
UNITS_FLOOR, OUTPUTS_FLOOR, COSINES_FLOOR = 0.01, 0.02, 1e-4

# The filters. Prior variances are in units of the labels' noise.
#    components, outputs and bias, offset, drift time, the offset's time
FILTERS = np.array(
    [
        (0.05, 0.3, 0.015, 1e6, 100.0),  # steady: nearly a plain regression
        (10.0, 100.0, 5.0, 1e7, 10.0),  # close: a freer fit, under a wandering offset
        (100.0, 300.0, 1.5, 2e3, 1000.0),  # quick: follows a plant that changes
        (3e4, 1e4, 0.01, 1e10, 10.0),  # precise, on the smooth features
    ]
)
DRIFT_TIME, OFFSET_TIME = 3, 4  # columns of that table
LONGEST_DRIFT = 1000.0  # a pause counts as no longer, so a restart does not undo what was learned
PRECISE_MARGIN = 0.5  # of the other members' range, by which the precise one may lie outside it
LEAP_AGREEMENT = 0.25  # of a leap of the residual; the label must have leapt as far, to within this

# Mixing. A member's weight is its loss to the minus this power.
RECENT_POWER, LASTING_POWER = 16, 4
LOSS_DECAYS = np.array([0.95, 0.998, 0.998])  # per label: the latest, recent and lasting loss
SNAPSHOT_LABELS = 100  # between two copies of the weights, on which the lasting loss is scored
LONG_OUTAGE = 0.99  # the share overdue, after about 1,000 ticks, from which the kept model predicts

# The correction from the latest labels.
# Each recent label moves this far towards the one before it: plain lags, then ever longer averages.
LAG_SHIFTS = np.array([1.0, 1.0, 1.0, 1.0, 0.5, 0.3, 0.15, 0.1])
CORRECTION_PRIOR, CORRECTION_DECAY = 0.05, 1.0 - 1e-6
CORRECTION_LOSS_DECAY, CORRECTION_POWER = 0.99, 4
NOISE_MEMORY = 50.0
AGE_TOLERANCE, AGE_TOLERANCE_SHARE = 1.05, 0.1  # ticks, plus a share of the usual age
WARM_UP, WARM_UP_PER_TICK = 20.5, 2.0  # labels, plus some for each tick of the usual age
