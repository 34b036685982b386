"""Training an inverse model on runs of a robot whose parameters differ from run to run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.network.fitting import Fit, spread, threads_for
from ct_adapt.network.model import Network
from ct_adapt.network.optimisers import progress_bar, run_lbfgs
from ct_adapt.network.settings import TrainingSettings

HIDDEN = (48, 48)
MAX_MODES = 3
MAX_SAMPLES = 6000  # fitted; neighbours in time are near copies
MIN_RUN_SAMPLES = 50
_HELD_OUT = 0.1  # of each run, at its end


class InverseFit(NamedTuple):
    """A trained model, and its RMSE per command on the end of each run, which it did not see.

    held_out has "network" (with each run's own mix of the modes), "frozen" (with none), and
    "linear" (least squares on the same inputs).
    """

    network: Network
    held_out: dict[str, Array]


def motions(states: Array, actuated: Sequence[int], dt: float) -> Array:
    """Return the model's inputs (n − 1, nx + nu) for consecutive states (n, nx)."""
    return np.hstack([states[:-1], np.diff(states[:, actuated], axis=0) / dt])


def fit_inverse_model(
    runs: Sequence[tuple[Array, Array]],
    *,
    states: Sequence[str],
    commands: Sequence[str],
    actuated: Sequence[int],
    dt: float,
    iterations: int = 3000,
    seed: int = 0,
    progress: bool = False,
) -> InverseFit:
    """Fit u = f₀(z) + Σᵢ cᵢ(run)·fᵢ(z), with all f on one tanh network and c free in each run.

    runs: pairs of states (n, nx), dt seconds apart, and the commands (n, nu) that then acted.
    The c are zero in the first run, and of unit mean square over all. So f₀ is the first run's
    robot, and the modes fᵢ span the ways in which the others differ from it.
    """
    if not runs or min(len(x) for x, _ in runs) < MIN_RUN_SAMPLES:
        raise InputError(f"training needs runs of at least {MIN_RUN_SAMPLES} samples each")
    z = np.vstack([motions(x, actuated, dt) for x, _ in runs])
    u = np.vstack([applied[:-1] for _, applied in runs])
    run = np.concatenate([np.full(len(x) - 1, i) for i, (x, _) in enumerate(runs)])
    place = np.concatenate([np.linspace(0, 1, len(x) - 1) for x, _ in runs])
    if not (spread(u) > 0).all():
        raise InputError(f"the command {commands[int(spread(u).argmin())]} never changes")
    held, seen = np.flatnonzero(place > 1 - _HELD_OUT), np.flatnonzero(place <= 1 - _HELD_OUT)
    random = np.random.default_rng(seed)
    fitted = random.choice(seen, min(len(seen), MAX_SAMPLES), replace=False)

    affine = np.column_stack([z, np.ones(len(z))])
    linear = np.linalg.lstsq(affine[seen], u[seen], rcond=None)[0]
    units = _units(u, linear[-1 - len(commands) : -1].T)
    settings = TrainingSettings(hidden=HIDDEN, activation="tanh", seed=seed)
    modes = min(MAX_MODES, len(runs) // 3)
    with threads_for(settings), progress_bar(iterations, progress) as bar:
        fit = Fit(z[fitted], u[fitted], settings, error_units=units, runs=run[fitted], modes=modes)
        fit.start_nearly_linear(random)
        run_lbfgs(fit, iterations, bar.update)
    network, mixes = _with_orthonormal_mixes(fit.network(fit.parameters), fit.mixes())

    mode_names = [f"mode {i} of {name}" for i in range(1, modes + 1) for name in commands]
    network = network.replace(
        inputs=[*states, *(f"rate of {states[i]}" for i in actuated)],
        targets=[*commands, *mode_names],
        training_inputs=z,
        sample_period=dt,
    )
    heads = network(z[held]).reshape(len(held), mixes.shape[1], -1)
    predictions = {
        "network": np.einsum("nh,nhj->nj", mixes[run[held]], heads),
        "frozen": heads[:, 0],
        "linear": affine[held] @ linear,
    }
    errors = {name: np.sqrt(np.mean((y - u[held]) ** 2, axis=0)) for name, y in predictions.items()}
    return InverseFit(network, errors)


def _units(u: Array, inertia: Array) -> Array:
    """Return U such that U⁻¹u are accelerations of unit spread: an error costs what it moves."""
    if np.linalg.cond(inertia) > 1e6:
        raise InputError("the commands do not move the actuated states independently in these runs")
    return inertia @ np.diag(np.linalg.solve(inertia, u.T).std(axis=1))


def _with_orthonormal_mixes(network: Network, mixes: Array) -> tuple[Network, Array]:
    """Turn the modes so that the runs' mixes (runs, modes) are orthogonal, of unit mean square.

    Return the network, and each run's weights [1, c] on its heads.
    """
    runs, modes = mixes.shape
    orthonormal, turn = np.linalg.qr(mixes / runs**0.5)
    turn = np.kron(block_diag(1.0, turn), np.eye(network.sizes[-1] // (1 + modes)))
    turned = network.replace(
        weights=[*network.weights[:-1], turn @ network.weights[-1]],
        biases=[*network.biases[:-1], turn @ network.biases[-1]],
    )
    return turned, np.column_stack([np.ones(runs), orthonormal * runs**0.5])
