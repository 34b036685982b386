"""The log of a pendulum in closed form, for the model `test/adaptation/arm_v2.npz`."""

import numpy as np

from rigs.adaptation.runs import DT


def swing(mass, count):
    """Return stamps, [position, velocity] and the motor's current, for `mass` kg at 0.5 m."""
    t, rates = np.arange(count) * DT, np.array([[1.3], [3.1]])
    q, v, a = (((1j * rates) ** n * np.exp(1j * rates * t)).imag.sum(axis=0) / 2 for n in range(3))
    torque = mass * (0.25 * a + 4.905 * np.sin(q)) + 0.3 * np.tanh(v / 0.05)
    return t, np.column_stack([q, v]), (0.4 * torque + 0.01 * np.sin(1e4 * t**2))[:, None]
