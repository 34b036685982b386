"""Training forward models, their delays, and the export to ONNX."""

import numpy as np
import pytest

from ct_adapt import InputError, Network
from ct_adapt.cli import main
from ct_adapt.network.features import Features
from ct_adapt.network.settings import ACTIVATIONS, TrainingSettings

torch = pytest.importorskip("torch")

from ct_adapt.network.exchange import from_onnx, to_onnx, to_torch  # noqa: E402
from ct_adapt.network.forward_training import train_forward  # noqa: E402
from ct_adapt.network.unrolled import UnrolledFit  # noqa: E402

DT = 0.1


def lagging(delays, samples=800, noise=0.01):
    """Return the noisy states, commands and stamps of x′ = 0.9·x + 0.1·u, with u so late."""
    random, u = np.random.default_rng(0), np.zeros((samples, len(delays)))
    x = np.zeros_like(u)
    for k in range(1, samples):
        u[k] = np.where(random.random(len(delays)) < 0.2, random.normal(size=len(delays)), u[k - 1])
        x[k] = 0.9 * x[k - 1] + [0.1 * u[max(k - 1 - d, 0), j] for j, d in enumerate(delays)]
    return x + random.normal(0, noise, x.shape), u, DT * np.arange(samples)


@pytest.mark.parametrize("features", [Features(4), Features(4, (0.3,), DT, delays=(0, 0, 1, 0))])
def test_the_unrolled_errors_and_gradient_are_those_of_the_network(features):
    x, u, t = lagging((0, 0), 40)
    windows, signals = np.arange(30)[:, None] + np.arange(4), np.c_[x, u]
    rows, labels = features.compute(t, signals)[windows], x[windows + 1]
    fit = UnrolledFit(
        rows, labels, TrainingSettings(hidden=(5, 4), activation="tanh"), features, DT
    )
    fit.parameters += torch.linspace(-0.2, 0.2, len(fit.parameters)).sin()
    network, stream = fit.network(fit.parameters), features.stream()
    for k in range(7):
        stream(t[k], signals[k])
    state = x[7]
    for step, error in enumerate(fit.errors(fit.parameters, rows, labels)[7]):
        state = network(stream(t[7 + step], [*state, *u[7 + step]]))
        np.testing.assert_allclose(error, state - x[8 + step], atol=1e-5)

    errors = fit.backpropagate(fit.x, fit.y)
    direction = torch.linspace(0, 99, len(fit.parameters)).cos()
    ahead, behind = (fit.loss(fit.parameters + h * direction, rows, labels) for h in (3e-3, -3e-3))
    slope = (ahead - behind) / 6e-3 * errors.numel() / 2
    assert float(fit.gradient @ direction) == pytest.approx(slope, rel=1e-2)


@pytest.mark.parametrize("delays", [(0, 0), (3, 0), (1, 17)])
def test_each_commands_delay_is_found(delays):
    network = train_forward(*lagging(delays), steps=1, features="none").network
    assert (network.features.delays[2:] or (0, 0)) == delays


def test_feedback_and_coarse_encoders_do_not_lengthen_the_delay():
    random, (position, speed), seen, sent = np.random.default_rng(0), (0.0, 0.0), [0.0], [0.0] * 2
    for _ in range(3000):
        seen.append(round(position, 3))
        sent.append(-4 * seen[-1] - 2 * (seen[-1] - seen[-2]) / 0.02 + random.normal(0, 2))
        speed += 0.02 * sent[-3]
        position += 0.02 * speed
    t = 0.02 * np.arange(3000)
    network = train_forward(seen[1:], sent[2:], t, steps=1, features="none").network
    assert network.features.delays == (0, 2)


def test_a_smooth_command_or_a_constant_state_gives_no_false_finding():
    t, noise = DT * np.arange(1500), np.random.default_rng(0).normal(0, 0.02, 1500)
    x = np.column_stack([np.sin(t / 3 - 0.3) + noise, np.full(1500, 3.0)])
    result = train_forward(x, np.sin(t / 3), t, steps=20, features="none")
    assert not result.network.features.delays
    assert result.held_out["network"][1] < 1e-6


def test_several_steps_undo_the_bias_of_noisy_states():
    data, poles = lagging((0,), 2000, noise=0.15), []
    for horizon in (1, 10):
        network = train_forward(
            *data, horizon=horizon, hidden=(), steps=200, features="none"
        ).network
        poles.append((network([1, 0]) - network([0, 0]))[0])
    assert abs(poles[1] - 0.9) < 0.015 < 0.04 < abs(poles[0] - 0.9)


def test_features_are_added_only_where_the_states_leave_something_out():
    speed, u, t = lagging((0,), noise=0.0)
    position = np.zeros_like(speed)
    for k in range(1, len(t)):
        position[k] = 0.95 * position[k - 1] + speed[k - 1]
    assert train_forward(position, u, t, steps=100, hidden=(4,)).network.features.difference
    assert not train_forward(*lagging((0,)), steps=100, hidden=(4,)).network.features.has_memory


def test_no_step_is_learned_across_a_gap_a_new_run_or_a_wrap():
    t = np.r_[np.arange(50), np.arange(60, 110), np.arange(50)] * DT
    angle = (0.1 * np.arange(150) + np.pi) % (2 * np.pi) - np.pi  # wraps at 32 and 95
    result = train_forward(angle, np.ones(150), t, horizon=2, steps=1, features="none")
    assert result.samples == 150 - 5 * 2
    assert result.constant == ("u0",)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gamma": 2}, "no gamma"),
        ({"delays": (1, 2, 3)}, "3 delays were given for 2"),
        ({"horizon": 90}, "needs at least 110"),
        ({"states": ["a", "b"], "commands": ["c", "a"]}, "'a' is named twice"),
    ],
)
def test_bad_training_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        train_forward(*lagging((0, 0), 100), **options)


def random_model(features, activation="tanh"):
    random, sizes = np.random.default_rng(0), (features.width, 7, 5, 2)
    weights = [random.normal(0, 0.4, shape) for shape in zip(sizes[1:], sizes, strict=False)]
    biases, readout = [w[:, 0] for w in weights], random.normal(size=(2, sum(sizes[:-1])))
    return Network(weights, biases, activation, features=features, readout=readout)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_exported_model_runs_in_onnxruntime_and_imports_again(activation, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    network, path = random_model(Features(3), activation), tmp_path / "model.onnx"
    network.save(tmp_path / "model.npz")
    assert main(["export", str(tmp_path / "model.npz"), "--out", str(path)]) == 0
    x = np.random.default_rng(1).normal(size=(9, 3)).astype(np.float32)
    (y,) = runtime.InferenceSession(path).run(None, {"x": x})
    np.testing.assert_allclose(y, to_torch(network)(torch.from_numpy(x)).detach(), atol=1e-5)
    np.testing.assert_allclose(from_onnx(path)(x), network(x), atol=1e-5)


@pytest.mark.parametrize(
    "features",
    [
        Features(3, delays=(0, 4, 1)),
        Features(3, smoothing=(0.3, 1.5)),
        Features(3, (0.3,), DT, jump_limits=(50, 50, 50), delays=(0, 2, 1)),
    ],
)
def test_exported_features_follow_uneven_stamps_wraps_and_jumps(features):
    runtime = pytest.importorskip("onnxruntime")
    network, random = random_model(features), np.random.default_rng(1)
    t = np.cumsum(random.uniform(0.3 * DT, 2 * DT, 120))
    x = np.column_stack(
        [(1.5 * t + np.pi) % (2 * np.pi) - np.pi, np.sin(t), random.normal(size=120)]
    )
    x[60, 1] = 100.0
    if features.width > 3:
        t[90:] -= 5.0  # a new run
    model = to_onnx(network)
    pytest.importorskip("onnx").checker.check_model(model, full_check=True)
    session = runtime.InferenceSession(model.SerializeToString())
    shapes = {tensor.name: tensor.shape[1:] for tensor in session.get_inputs()}
    memory, steps = np.zeros((2, *shapes["memory"])), np.diff(t, prepend=0.0)
    for k, expected in enumerate(network.predict_series(t, x)):
        feed = {"x": [-x[k], x[k]], "memory": memory, "dt": [[steps[k]]] * 2}
        y, memory = session.run(None, {name: np.array(feed[name], np.float32) for name in shapes})
        np.testing.assert_allclose(y[1], expected, rtol=1e-4, atol=1e-4)
