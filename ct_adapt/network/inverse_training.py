"""Training an inverse model on runs of a robot whose parameters differ from run to run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from tqdm import tqdm

from ct_adapt.arrays import Array
from ct_adapt.errors import InputError
from ct_adapt.network.fitting import spread, torch
from ct_adapt.network.model import Network

HIDDEN = (48, 48)
MAX_MODES = 3
MAX_SAMPLES = 6000  # fitted; neighbours in time are near copies
MIN_RUN_SAMPLES = 50
_HELD_OUT = 0.1  # of each run, at its end
_ROUND = 50  # L-BFGS iterations


class InverseFit(NamedTuple):
    """A trained model, and its RMSE per command on the end of each run, which it did not see.

    held_out has "network" (with each run's own mix of the modes), "frozen" (with none), and
    "linear" (least squares on the same inputs).
    """

    network: Network
    held_out: dict[str, Array]


def motions(states: Array, driven: Sequence[int], dt: float) -> Array:
    """Return the model's inputs (n − 1, nx + nu) for consecutive states (n, nx)."""
    return np.hstack([states[:-1], np.diff(states[:, driven], axis=0) / dt])


def fit_inverse_model(
    runs: Sequence[tuple[Array, Array]],
    *,
    states: Sequence[str],
    commands: Sequence[str],
    driven: Sequence[int],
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
    z = np.vstack([motions(x, driven, dt) for x, _ in runs])
    u = np.vstack([applied[:-1] for _, applied in runs])
    run = np.concatenate([np.full(len(x) - 1, i) for i, (x, _) in enumerate(runs)])
    place = np.concatenate([np.linspace(0, 1, len(x) - 1) for x, _ in runs])
    if not (spread(u) > 0).all():
        raise InputError(f"the command {commands[int(spread(u).argmin())]} never changes")
    held, seen = np.flatnonzero(place > 1 - _HELD_OUT), np.flatnonzero(place <= 1 - _HELD_OUT)
    random = np.random.default_rng(seed)
    fitted = random.choice(seen, min(len(seen), MAX_SAMPLES), replace=False)

    z_mean, z_scale = z.mean(axis=0), np.where(spread(z) > 0, spread(z), np.inf)
    affine = np.column_stack([z, np.ones(len(z))])
    linear = np.linalg.lstsq(affine[seen], u[seen], rcond=None)[0]
    units = _units(u, linear[-1 - len(commands) : -1].T)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # faster at this size, and the same on every run
    try:
        standard = ((z - z_mean) / z_scale)[fitted], np.linalg.solve(units, u[fitted].T).T
        weights, biases, mixes = _fit(*standard, run[fitted], iterations, random, progress)
    finally:
        torch.set_num_threads(threads)
    weights[0] = weights[0] / z_scale
    biases[0] = biases[0] - weights[0] @ z_mean
    each_head = np.kron(np.eye(mixes.shape[1]), units)
    weights[-1], biases[-1] = each_head @ weights[-1], each_head @ biases[-1]

    inputs = [*states, *(f"rate of {states[i]}" for i in driven)]
    modes = [f"mode {i} of {name}" for i in range(1, mixes.shape[1]) for name in commands]
    network = Network(
        weights, biases, "tanh", inputs, [*commands, *modes], training_inputs=z, sample_period=dt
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
        raise InputError("the commands do not move the driven states independently in these runs")
    return inertia @ np.diag(np.linalg.solve(inertia, u.T).std(axis=1))


def _fit(
    z: Array, u: Array, run: Array, iterations: int, random: np.random.Generator, progress: bool
) -> tuple[list[Array], list[Array], Array]:
    """Return the weights, the biases and each run's mix [1, c] for standardised data."""
    runs = int(run.max()) + 1
    modes = min(MAX_MODES, runs // 3)
    sizes = (z.shape[1], *HIDDEN, (1 + modes) * u.shape[1])
    shapes = list(zip(sizes[1:], sizes[:-1], strict=True))

    def parameter(shape: tuple[int, ...], std: float) -> "torch.Tensor":
        return torch.tensor(random.normal(0, std, shape), dtype=torch.float32, requires_grad=True)

    weights = [parameter(shape, 0.6 / shape[1] ** 0.5) for shape in shapes]
    biases = [parameter(shape[:1], 0.2) for shape in shapes]
    free_mixes = parameter((runs, modes), 0.3)
    inputs, labels = (torch.tensor(data, dtype=torch.float32) for data in (z, u))
    membership = torch.tensor(run[:, None] == np.arange(runs), dtype=torch.float32)

    def mixes() -> "torch.Tensor":
        return torch.cat([torch.ones(runs, 1), free_mixes - free_mixes[0]], dim=1)

    def loss() -> "torch.Tensor":
        optimiser.zero_grad()
        h = inputs
        for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
            h = torch.tanh(torch.addmm(bias, h, weight.T))
        heads = torch.addmm(biases[-1], h, weights[-1].T).view(len(h), 1 + modes, -1)
        error = ((membership @ mixes())[:, :, None] * heads).sum(dim=1) - labels
        penalty = sum(part.square().sum() for part in (*weights, free_mixes))
        # The logarithm keeps the gradient's size as the error falls through its decades.
        value = torch.log(error.square().mean() + 4e-8 * penalty)
        value.backward()
        return value

    optimiser = torch.optim.LBFGS(
        [*weights, *biases, free_mixes],
        max_iter=_ROUND,
        history_size=30,
        line_search_fn="strong_wolfe",
    )
    for _ in tqdm(range(0, iterations, _ROUND), desc="training", disable=not progress, leave=False):
        optimiser.step(loss)

    def array(tensor: "torch.Tensor") -> Array:
        return tensor.detach().double().numpy()

    # Turn the modes so that the runs' mixes are orthogonal, and of unit mean square.
    orthonormal, turn = np.linalg.qr(array(mixes())[:, 1:] / runs**0.5)
    turn = np.kron(block_diag(1.0, turn), np.eye(u.shape[1]))
    matrices, vectors = [array(w) for w in weights], [array(b) for b in biases]
    matrices[-1], vectors[-1] = turn @ matrices[-1], turn @ vectors[-1]
    return matrices, vectors, np.column_stack([np.ones(runs), orthonormal * runs**0.5])
