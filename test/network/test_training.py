"""Training, through the API and through `ct-adapt train`."""

from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from ct_adapt import InputError, Network  # noqa: E402
from ct_adapt.network.fitting import Fit  # noqa: E402
from ct_adapt.network.inverse_training import fit_inverse_model  # noqa: E402
from ct_adapt.network.paper import paper_network  # noqa: E402
from ct_adapt.network.samples import checked_samples, split  # noqa: E402
from ct_adapt.network.settings import ACTIVATIONS, TrainingSettings  # noqa: E402
from ct_adapt.network.training import train  # noqa: E402
from ct_adapt.plants.van_der_pol import VanDerPolSettings, simulate  # noqa: E402

T = np.arange(2000) / 100
X = np.random.default_rng(0).uniform(-2, 2, (2000, 2))
Y = np.column_stack([np.sin(2 * X[:, 0]) * X[:, 1], np.abs(X[:, 0])])


def rmse(error):
    return np.sqrt(np.mean(error**2, axis=0))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradient_is_autograds(activation):
    fit = Fit(X, Y, TrainingSettings(hidden=(5, 4), activation=activation))
    x, y = torch.tensor(X[:50]).float(), torch.tensor(Y[:50]).float()
    fit.backpropagate(x, y)
    flat, h = fit.parameters.clone().requires_grad_(), x
    parts = flat.split([10, 5, 20, 4, 8, 2])
    for layer, (weight, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
        h = getattr(torch.nn.functional, activation)(h) if layer else h
        h = h @ weight.view(len(bias), -1).T + bias
    ((h - y).square().sum() / 2).backward()
    assert fit.gradient.numpy() == pytest.approx(flat.grad.numpy(), rel=1e-4, abs=1e-4)


def test_gradient_through_modes_is_autograds():
    runs, settings = np.arange(2000) % 5, TrainingSettings(hidden=(4,), activation="tanh")
    fit = Fit(X, Y, settings, runs=runs, modes=2)
    fit.start_nearly_linear(np.random.default_rng(0))
    fit.backpropagate(fit.x, fit.y)
    flat = fit.parameters.clone().requires_grad_()
    w0, b0, w1, b1, free = flat.split([8, 4, 24, 6, 10])
    heads = ((fit.x @ w0.view(4, 2).T + b0).tanh() @ w1.view(6, 4).T + b1).view(-1, 3, 2)
    mixes = (free.view(5, 2) - free[:2])[runs]
    predicted = heads[:, 0] + torch.einsum("nm,nmj->nj", mixes, heads[:, 1:])
    ((predicted - fit.y).square().sum() / 2).backward()
    assert fit.gradient.numpy() == pytest.approx(flat.grad.numpy(), rel=1e-3, abs=1e-2)


def test_inverse_model_is_the_first_robot_and_its_mode_is_how_the_others_differ():
    def torque(q, acceleration, load):
        return 0.5 * acceleration + (4 + load) * np.sin(q) + 20

    t, runs, loads = np.arange(300) / 100, [], np.array([0.0, -1.0, 2.0])
    for i, load in enumerate(loads):
        q = np.sin(5 * t + i) + 0.3 * np.sin((11 + i) * t)
        speed = np.gradient(q, t)
        commands = torque(q, np.diff(speed, append=0) * 100, load)
        runs.append((np.column_stack([q, speed]), commands[:, None]))
    names = {"states": ["q", "v"], "commands": ["u"], "actuated": [1], "dt": 0.01}
    network, held_out = fit_inverse_model(runs, **names, iterations=300)
    assert (network.inputs, network.targets) == (("q", "v", "rate of v"), ("u", "mode 1 of u"))
    z = network.training_inputs
    nominal, mode = network(z).T
    assert rmse(nominal - torque(z[:, 0], z[:, 2], 0)) < 0.05
    assert rmse(np.abs(mode) - rmse(loads) * np.abs(np.sin(z[:, 0]))) < 0.05
    assert held_out["network"] < 0.2 * held_out["frozen"]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_fits_many_outputs_in_any_units(activation):
    x, y = X * [1e-4, 1e3] + [0, 5e4], Y * [1e3, 1e-5] + [1e6, 0]
    result = train(x, y, activation=activation, hidden=(24, 24, 24), steps=1500)
    assert (rmse(result.network(x) - y) < 0.06 * y.std(axis=0)).all()
    assert (result.held_out["network"] < 0.1 * result.held_out["linear"]).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("gamma", "unit", "hidden"), [(0.5, 1, (8, 8)), (2e3, 1e3, (8,)), (1, 1, ())]
)
def test_keeps_gamma_in_the_signals_units(activation, gamma, unit, hidden):
    y = 3 * unit * X[:, 0]
    network = train(X, y, gamma=gamma, hidden=hidden, activation=activation, steps=400).network
    assert 0.8 * gamma < network.lipschitz_bound() <= gamma == network.gamma
    slope = gamma * (0.7 if activation == "softsign" else 0.8)  # softsign is nowhere straight
    assert rmse(network(X)[:, 0] - y) < 1.05 * (3 * unit - slope) * X[:, 0].std()


def test_the_papers_network_fits_and_is_shipped():
    _, states, rates = simulate(VanDerPolSettings(), 30.0)
    shipped = Network.load(Path(__file__).parents[2] / "config" / "van_der_pol.npz")
    for network in (paper_network(), shipped):
        assert network.sizes == (2, 8, 16, 8, 1)
        assert network.lipschitz_bound() <= 32
        assert rmse(network(states) - rates[:, :1]) < 0.03


def test_held_out_part_is_unseen_and_the_model_then_learns_it():
    x = np.column_stack([X[:, 0], T >= 16])
    y = X[:, 0] + 5 * x[:, 1]
    result = train(x, y, steps=200)
    assert result.held_out_samples == 400
    assert result.held_out["network"] == pytest.approx(5, rel=0.02)
    assert result.held_out["last label"] == pytest.approx(rmse(np.diff(y)[1599:]))
    assert rmse(result.network(x)[:, 0] - y) < 0.05


def test_a_long_fit_is_finished_rather_than_repeated(capsys):
    network = train(X, Y, hidden=(16, 16), steps=4100, progress=True).network
    assert "5125/5125" in capsys.readouterr().err
    assert (rmse(network(X) - Y) < 0.05).all()


def test_split_is_a_partition_for_any_lengths():
    random = np.random.default_rng(0)
    for lengths in [[10], [1] * 10, *random.integers(1, 40, (100, 10))]:
        parts = split(np.repeat(np.arange(len(lengths)), lengths))
        assert all(map(len, parts))
        assert sorted(np.concatenate(parts)) == list(range(sum(lengths)))


def test_features_are_added_only_where_they_help():
    x = np.cumsum(X[:, 0]) / 50
    rate = np.diff(x, prepend=x[0]) * 100
    result = train(x, rate, t=T, features="auto", steps=300)
    assert result.network.features.difference == pytest.approx(0.01)
    assert rmse(result.network.predict_series(T, x[:, None])[:, 0] - rate) < 0.05 * rate.std()
    assert train(X, Y, t=T, features="auto", steps=1000).network.sizes[0] == 2


def test_rows_without_a_label_still_feed_the_features():
    x = np.cumsum(X[:, 0]) / 50
    step = np.diff(x, prepend=x[0])
    sparse = np.where(np.arange(2000) % 5, np.nan, step)
    result = train(x, sparse, t=T, features="difference", steps=200)
    assert result.samples == 400
    assert rmse(result.network.predict_series(T, x[:, None])[:, 0] - step) < 0.05 * step.std()


def test_wild_values_are_left_out_and_a_rare_move_is_kept():
    x, y = X.copy(), Y.copy()
    x[100, 0], x[500:510, 1], y[900, 1] = 1e30, -9999.0, 1e6
    samples = checked_samples(x, y, None, ())
    assert samples.outliers == 12
    assert max(np.abs(samples.x).max(), np.abs(samples.y[samples.labelled]).max()) <= 2
    still = 1e-5 * X[:, 0]
    still[1000:1015] += np.hanning(15)
    assert checked_samples(still, still, None, ()).outliers == 0


def test_constant_signals_are_named_and_harmless():
    x, y = np.column_stack([X[:, 0], np.full(2000, 0.1)]), np.column_stack([X[:, 0], T * 0 + 7.7])
    result = train(x, y, steps=100)
    assert result.constant == ("x1", "y1")
    assert result.network([1.0, 1e6]) == pytest.approx([1.0, 7.7], abs=0.02)


def test_a_seed_repeats():
    first, again, other = (train(X, Y, steps=50, seed=seed).network(X) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y[:-1]}, "x has 2000 rows, but y has 1999"),
        ({"x": X[:5], "y": Y[:5]}, "at least 10 labelled samples, and there are 5"),
        ({"x": [], "y": []}, "there are 0"),
        ({"x": X * np.nan}, "x holds a NaN"),
        ({"x": X * 1e200}, "over the limit"),
        ({"x": [["a"]]}, "only numbers"),
        ({"hiden": (3,)}, "did you mean 'hidden'"),
        ({"hidden": (4096, 4096)}, "limit of 8,388,608 weights"),
        ({"features": "both"}, "need the stamps"),
        ({"features": "both", "t": 0 * T}, "stamps that advance"),
        ({"inputs": ["a"]}, "2 inputs, but 1 names"),
        ({"recordings": [5]}, "do not add up"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        train(**{"x": X, "y": Y, **arguments})


@pytest.fixture
def recording(tmp_path):
    rows = np.column_stack([T, X, Y])
    np.savetxt(tmp_path / "data.csv", rows, delimiter=",", header="t,a,b,c,d", comments="")
    return tmp_path / "data.csv"


def test_command_gives_the_model_of_the_api(command, recording):
    options = "--hidden 8,4 --gamma 5 --seed 3 --steps 200 --activation tanh"
    status, text = command(f"train data.csv --inputs a,b --targets c,d --out m.npz {options}")
    expected = train(X, Y, hidden=(8, 4), gamma=5, seed=3, steps=200, activation="tanh")
    network = Network.load("m.npz")
    assert (status, network.inputs, network.targets) == (0, ("a", "b"), ("c", "d"))
    assert network(X) == pytest.approx(expected.network(X))
    assert "100%" in text
    assert f"{expected.held_out['network'][1]:.4g}" in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.csv --inputs a --targets c --out m.npz", "absent.csv not found"),
        ("data.csv --inputs aa --targets c --out m.npz", "did you mean 'a'"),
        ("data.csv --inputs a,a --targets c --out m.npz", "'a' is named twice"),
        ("data.csv --inputs , --targets c --out m.npz", "at least one signal"),
        ("data.csv --inputs a --targets c --out data.csv", "would write over the input"),
        ("data.csv --inputs a --targets c --out /dev/null/m.npz", "is not a folder"),
        ("data.csv --inputs a --targets c --out .", "is not a file"),
        ("data.csv --inputs a --targets c --out m.npz --hidden 3x3", "must be a whole number"),
        ("data.csv --inputs a --targets c --out m.npz --gamma 0", "gamma must be"),
    ],
)
def test_command_names_a_mistake_in_one_line(command, recording, line, message):
    before = recording.read_bytes()
    status, text = command(f"train {line}")
    assert (status, text.count("\n")) == (1, 1)
    assert message in text
    assert [path.read_bytes() for path in recording.parent.iterdir()] == [before]


def held_out(text):
    return [float(cell) for cell in text.split("last label\n")[1].split()[1:5]]


def test_learns_the_huskys_yaw_rate_from_its_bag(command, public_data):
    twist = "/husky_velocity_controller/odom/twist/twist"
    signals = f"--inputs {twist}/angular/z,{twist}/linear/x --targets /imu/data/angular_velocity/"
    bag = public_data / "bags" / "husky_outdoors.bag"
    network, _, mean, _ = held_out(command(f"train {signals}y --out m.npz", bag)[1])
    assert network < 0.45 * mean
    # This IMU is mounted with y up.
    assert "the mean predicts" in command(f"train {signals}z --out m.npz", bag)[1]


def test_defaults_hold_up_on_a_real_flight(command, public_data):
    signals = "--inputs m1_pwm,m2_pwm,m3_pwm,m4_pwm,vbatMV,vx,vy,vz --targets az"
    flight = public_data / "recordings" / "crazypad_normal.csv"
    network, linear, mean, _ = held_out(command(f"train {signals} --out m.npz", flight)[1])
    assert network < min(1.08 * linear, 0.5 * mean)
