"""The causal Savitzky-Golay filter on uneven stamps: a least-squares parabola, read at its end."""

from ct_adapt.arrays import Array
from ct_adapt.jit import inner

DT, STEP = range(2)  # columns of a history


@inner()
def fit_parabola(history: Array, count: int, window: float, z: Array) -> None:
    """Set z = (signal less its last sample, rate, acceleration) from the last `window` seconds.

    `history` is a ring of the time and the step from each sample to the next, and `count` rows
    have been written to it. The fit takes at least three samples, spanning half the window.
    """
    s0, s1, s2, s3, s4 = 1.0, 0.0, 0.0, 0.0, 0.0  # Σuᵏ, with u the time from now in windows
    m0 = m1 = m2 = 0.0  # Σuᵏ·x
    u = x = 0.0
    for back in range(min(count, len(history))):
        row = (count - 1 - back) % len(history)
        earlier = u - history[row, DT] / window
        if earlier < -1.000001 and back >= 2 and u < -0.499:
            break
        u, x = earlier, x - history[row, STEP]
        s0, s1, s2, s3, s4 = s0 + 1.0, s1 + u, s2 + u * u, s3 + u**3, s4 + u**4
        m0, m1, m2 = m0 + x, m1 + u * x, m2 + u * u * x
    # The normal equations, with the constant term eliminated.
    a, b, c = s2 - s1 * s1 / s0, s3 - s1 * s2 / s0, s4 - s2 * s2 / s0
    p, q = m1 - s1 * m0 / s0, m2 - s2 * m0 / s0
    if not a > 0.0:
        return
    determinant = a * c - b * b
    curvature = (a * q - b * p) / determinant if determinant > 1e-3 * a * c else 0.0
    slope = (p - b * curvature) / a
    z[0] = (m0 - slope * s1 - curvature * s2) / s0
    z[1] = slope / window
    z[2] = 2.0 * curvature / window**2
