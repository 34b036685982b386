"""What a specialist would write for an arm: a Kalman filter on the rigid-body regressor.

Each joint's gain is fitted to the URDF's torques, and it has five terms for friction, inertia and
offset. The filter starts from the training log's posterior, with a wide prior on the last link.
"""

import numpy as np
from scipy.linalg import block_diag
from scipy.signal import lfilter

from ct_adapt.robot.dynamics import Dynamics
from ct_adapt.robot.rigid_body import RigidBody
from rigs.adaptation.peers import decades, grid, linear_filter

BLENDS = (1.0, 0.5, 0.25, 0.12, 0.06)  # of the accelerations' low-pass filter
WIDTHS = (0.005, 0.02, 0.08)  # rad/s, of dry friction
TERMS = 5
ROWS_PER_FACT = 25.0  # of the training log, whose errors last


class RegressorFilter:
    """Trained on a log with the filter and the friction's width that fit it best."""

    def __init__(self, arm, t, x, y):
        self.dynamics, self.period = Dynamics(RigidBody(arm.text, arm.names)), np.median(np.diff(t))
        self.width = WIDTHS[1]
        self.blend = min(BLENDS, key=lambda blend: self._fit_gains(x, y, blend, self.width))
        self.width = min(WIDTHS, key=lambda width: self._fit_gains(x, y, self.blend, width))
        self._fit_gains(x, y, self.blend, self.width)
        own = (np.eye(TERMS) * 3 * spread for spread in np.sqrt(np.mean(y**2, axis=0)))
        prior = block_diag(2 * self.dynamics.link_spread, *own)
        rows = self._rows(x).reshape(y.size, -1)
        nominal = np.append(self.dynamics.nominal, np.zeros(TERMS * y.shape[1]))
        scaled, errors = rows @ prior, (y / self.noise).ravel() - rows @ nominal
        covariance = np.linalg.inv(np.eye(len(prior)) + scaled.T @ scaled / ROWS_PER_FACT)
        self.mean = nominal + prior @ covariance @ (errors @ scaled) / ROWS_PER_FACT
        payload = np.pad(self.dynamics.payload_spread, ((0, TERMS * y.shape[1]), (0, 0)))
        self.spread = np.hstack([prior @ np.linalg.cholesky(covariance), payload])

    def _parts(self, x, blend, width):
        q, v = np.split(x, 2, axis=1)
        a = lfilter([blend], [1, blend - 1], np.diff(v, axis=0, prepend=v[:1]), axis=0)
        a /= self.period
        terms = np.stack([np.ones_like(v), v, np.tanh(v / width), np.tanh(v / 0.3), a], axis=2)
        return self.dynamics.regressor(q, v, a), terms

    def _fit_gains(self, x, y, blend, width):
        """Fit each joint alone, and return the sum of the logarithms of their errors."""
        regressor, terms = self._parts(x, blend, width)
        columns = np.dstack([regressor @ self.dynamics.nominal, terms]).transpose(1, 0, 2)
        fits = [np.linalg.lstsq(each, y[:, j], rcond=None)[0] for j, each in enumerate(columns)]
        self.gains = np.array(fits)[:, 0]
        self.noise = (np.einsum("jkc,jc->kj", columns, fits) - y).std(axis=0)
        return np.log(self.noise).sum()

    def _rows(self, x):
        """Return the features (samples, joints, parameters), in units of each joint's noise."""
        regressor, terms = self._parts(x, self.blend, self.width)
        own = np.einsum("kjt,ji->kjit", terms, np.eye(len(self.gains))).reshape(
            *terms.shape[:2], -1
        )
        return np.dstack([self.gains[:, None] * regressor, own]) / self.noise[:, None]

    def tuned_rmse(self, case):
        """Return the RMSE on the test runs, with the prior and drift that did best in tuning."""
        prepared = {}
        for run in (*case.tuning, *case.test):
            rows = self._rows(run.x).reshape(run.labels.size, -1)
            prepared[id(run)] = rows @ self.spread, rows @ self.mean

        def rmse(runs, p0, q):
            def predict(run):
                (features, frozen), joints = prepared[id(run)], len(self.gains)
                residuals = ((run.labels / self.noise).ravel() - frozen)[:, None]
                # The joints' labels are taken one by one, and none comes early.
                delay = (case.delay + 1) * joints - 1
                change = linear_filter(features, residuals, delay, p0, 1.0, q, 1.0)[:, 0]
                return (frozen + change).reshape(-1, joints) * self.noise

            return case.rmse(predict, runs)

        candidates = grid(p0=(0.01, 1.0), q=decades(-8, 0, 0.5))
        return rmse(case.test, **min(candidates, key=lambda each: rmse(case.tuning, **each)))
