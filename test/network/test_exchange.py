"""Import from torch modules, state dicts and ONNX files, and export to torch."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ct_adapt import InputError, Network, Predictor
from ct_adapt.network.exchange import (
    from_onnx,
    from_state_dict,
    from_torch,
    from_torchscript,
    read_checkpoint,
    to_torch,
)

torch, onnx = pytest.importorskip("torch"), pytest.importorskip("onnx")
torchscript = pytest.importorskip("rigs.torchscript")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")  # torch's exporters warn freely

DATA = Path(__file__).parent / "data"
X = 3 * np.random.default_rng(0).standard_normal((40, 3)).astype(np.float32)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Custom(nn.Module):
    """A module whose `forward` is `function(self, x)`."""

    def __init__(self, function):
        super().__init__()
        self.head, self.body, self.first = nn.Linear(4, 2), nn.Linear(4, 4), nn.Linear(3, 4)
        self.register_buffer("mean", torch.tensor([1.0, -2.0, 0.5]))
        self.function = function

    def forward(self, x):
        return self.function(self, x)


def mlp(*middle):
    return nn.Sequential(nn.Linear(3, 4), *middle, nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2))


def used(module):
    """Move running statistics and power iterations off their first values."""
    module(torch.tensor(X))
    return module


def spectral(normalise):
    return used(nn.Sequential(normalise(nn.Linear(3, 4)), nn.ReLU(), normalise(nn.Linear(4, 2))))


def output(module):
    result = module.eval()(torch.tensor(X))
    return pytest.approx(
        (result[0] if isinstance(result, tuple) else result).detach().numpy(), abs=2e-5
    )


def through_onnx(module, folder, **options):
    path = folder / "net.onnx"
    torch.onnx.export(module.eval(), (torch.tensor(X[:1]),), path, dynamo=False, **options)
    return from_onnx(path)


def through_trace(module, folder):
    torchscript.trace(module.eval(), torch.tensor(X[:1]), check_trace=False).save(folder / "net.pt")
    return from_torchscript(folder / "net.pt")


def squashed_mean(split):
    return lambda: Custom(lambda m, x: split(m.body(m.first(x).relu())).tanh())


SUPPORTED = {
    "relu in place": lambda: mlp(nn.ReLU(inplace=True)),
    "tanh": lambda: mlp(nn.Tanh()),
    "elu, dropout": lambda: mlp(nn.ELU(), nn.Dropout()),
    "silu": lambda: mlp(nn.SiLU(inplace=True)),
    "softsign": lambda: mlp(nn.Softsign()),
    "silu written out": lambda: Custom(lambda m, x: m.head((a := m.first(x)).sigmoid() * a)),
    "softsign written out": lambda: Custom(lambda m, x: m.head((a := m.first(x)) / (1 + abs(a)))),
    "chunked head": squashed_mean(lambda y: y.chunk(2, dim=-1)[0]),
    "split head": squashed_mean(lambda y: y.split([1, 3], dim=1)[1]),
    "sliced head": squashed_mean(lambda y: y[..., -3:]),
    "reordered head": squashed_mean(lambda y: y[:, [2, 0]]),
    "leaky": lambda: mlp(nn.LeakyReLU(0.2)),
    "sigmoid": lambda: mlp(nn.Sigmoid()),
    "relu6": lambda: mlp(nn.ReLU6()),
    "two linear layers": mlp,
    "batch norm": lambda: used(mlp(nn.BatchNorm1d(4), nn.ReLU())),
    "no bias": lambda: nn.Linear(3, 2, bias=False),
    "nested, squashed": lambda: nn.Sequential(nn.Flatten(), mlp(nn.Tanh()), nn.Tanh()),
    "spectral norm": lambda: spectral(nn.utils.spectral_norm),
    "normalised": lambda: Custom(
        lambda m, x: 2 - 3 * m.head(m.first(((x.float() - m.mean) / 2).clamp(-1, 2)).tanh())
    ),
    "one bound": lambda: Custom(lambda m, x: m.head(torch.clamp(m.first(x), max=0.5))),
    "skip to the output": lambda: Custom(
        lambda m, x: m.head(m.body(h := m.first(x).relu()).tanh() + h)
    ),
    "unused head": lambda: Custom(
        lambda m, x: (m.head(h := m.first(x).relu()), m.body(h).tanh().exp())
    ),
}


@pytest.mark.parametrize("make", SUPPORTED.values(), ids=SUPPORTED)
def test_module_and_its_files_give_its_outputs(make, tmp_path):
    module = make()
    network = from_torch(module)
    assert all(layer.training for layer in module.modules())
    assert network(X) == output(module)
    assert through_trace(module, tmp_path)(X) == output(module)
    assert through_onnx(module, tmp_path, opset_version=9)(X) == output(module)
    dynamic = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    assert through_onnx(module, tmp_path, **dynamic)(X) == output(module)


@pytest.mark.parametrize(
    ("make", "in_torch", "in_onnx"),
    [
        (lambda: mlp(nn.GELU()), r"layer 1 \(GELU\)", "Gelu|Erf"),
        (lambda: Custom(lambda m, x: (a := m.first(x)) * (2 * a).sigmoid()), "mul in", "Mul"),
        (lambda: Custom(lambda m, x: (a := m.first(x)) / (2 + a.abs())), "div in", "Div"),
        (lambda: mlp(nn.ELU(0.5)), "ELU", "Elu"),
        (lambda: mlp(nn.Softmax(1)), "Softmax", "Softmax"),
        (lambda: mlp(nn.LayerNorm(4)), "LayerNorm", "LayerNorm"),
        (lambda: mlp(nn.Conv1d(1, 1, 1)), "Conv1d", "Conv"),
        (lambda: Custom(lambda m, x: m.first(x.sin())), "sin in Custom", "Sin"),
        (lambda: Custom(lambda m, x: m.first(x * x)), "mul in Custom", "Mul"),
        (lambda: Custom(lambda m, x: m.first(x.where(x < 99, 0))), "in Custom", "Where"),
        (
            lambda: Custom(lambda m, x: (m.body((h := m.first(x)).relu()) + h).relu()),
            "skip",
            "skip",
        ),
    ],
)
def test_an_unsupported_layer_is_named(make, in_torch, in_onnx, tmp_path):
    with pytest.raises(InputError, match=in_torch):
        from_torch(make())
    with pytest.raises(InputError, match=in_onnx):
        through_onnx(make(), tmp_path)
    with pytest.raises(InputError, match=r"not supported|skip"):
        through_trace(make(), tmp_path)


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU, nn.RNN, nn.GRUCell, nn.LSTMCell])
def test_a_recurrent_network_is_called_so_in_every_format(layer, tmp_path):
    module = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), layer(4, 2))
    for read in (
        lambda: from_torch(module),
        lambda: from_state_dict(module.state_dict()),
        lambda: through_onnx(module, tmp_path),
        lambda: through_trace(module, tmp_path),
    ):
        with pytest.raises(InputError, match="the network is recurrent"):
            read()


@pytest.mark.parametrize(
    ("opset", "kind", "constants", "options"),
    [
        (11, "Split", [], {"axis": 1, "split": [1, 3]}),
        (13, "Split", [], {"axis": -1}),
        (18, "Split", [], {"axis": 1, "num_outputs": 2}),
        (13, "Slice", [[3], [-9], [-1], [-2]], {}),
        (13, "Gather", [[3, -4]], {"axis": 1}),
        (13, "Softsign", [], {}),
        (24, "Swish", [], {"alpha": 1.5}),
    ],
)
def test_onnx_nodes_agree_with_the_reference(tmp_path, opset, kind, constants, options):
    make, values = onnx.helper, [np.random.default_rng(0).normal(size=(3, 4)), *constants]
    stored = [onnx.numpy_helper.from_array(np.array(v), f"c{i}") for i, v in enumerate(values)]
    outputs = ["unused", "y"] if kind == "Split" else ["y"]
    nodes = [
        make.make_node("MatMul", ["x", "c0"], ["a"]),
        make.make_node(kind, ["a", *(tensor.name for tensor in stored[1:])], outputs, **options),
    ]
    x, y = (make.make_tensor_value_info(n, 11, ["n", w]) for n, w in (("x", 3), ("y", None)))
    graph = make.make_graph(nodes, "net", [x], [y], stored)
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", opset)])
    onnx.save(model, tmp_path / "net.onnx")
    (expected,) = (
        pytest.importorskip("onnx.reference")
        .ReferenceEvaluator(model)
        .run(None, {"x": X.astype(float)})
    )
    assert from_onnx(tmp_path / "net.onnx")(X) == pytest.approx(expected)


def test_a_module_that_branches_on_its_data_is_refused():
    with pytest.raises(InputError, match="forward of Custom"):
        from_torch(Custom(lambda m, x: m.first(x) * (2 if x.max() > 100 else 1)))


@pytest.mark.parametrize(
    "path", sorted([*DATA.glob("*.pt"), *DATA.glob("*.onnx")]), ids=lambda p: p.name
)
def test_frameworks_policies_give_their_actions(command, path):
    name = path.stem.removesuffix("_dynamo")
    activation = {"sb3_ppo": "tanh", "sb3_sac": "relu", "sb3_td3": "relu"}.get(name, "elu")
    options = f"--activation {activation}" if path.suffix == ".pt" else ""
    assert command(f"import --inputs a,b,c --out m.npz {options}", path)[0] == 0
    expected = np.load(DATA / "policy_outputs.npz")
    assert Network.load("m.npz")(expected[f"{name}_x"]) == pytest.approx(
        expected[f"{name}_y"], abs=1e-6
    )


@pytest.mark.parametrize(
    ("name", "activation", "gain", "shift"),
    [("sb3_ppo", "tanh", 1, 0), ("sb3_sac", "relu", 6, 4), ("sb3_td3", "relu", 6, 4)],
)
def test_stable_baselines_zip_file_keeps_the_action_scale(tmp_path, name, activation, gain, shift):
    settings = {"policy_kwargs": {}, "action_space": {"low": "[-2.]", "high": "[1.e+01]"}}
    with zipfile.ZipFile(tmp_path / "policy.zip", "w") as archive:
        archive.write(DATA / f"{name}.pt", "policy.pth")
        archive.writestr("data", json.dumps(settings))
    network = from_state_dict(read_checkpoint(tmp_path / "policy.zip"), activation)
    stored = np.load(DATA / "policy_outputs.npz")
    expected = gain * stored[f"{name}_y"] + shift
    assert network(stored[f"{name}_x"]) == pytest.approx(expected, abs=1e-5)


def test_state_dependent_sac_clips_its_mean():
    layers = {"actor.latent_pi.0.weight": np.eye(3), "actor.mu.0.weight": np.eye(3)}
    network = from_state_dict(layers | {"critic_target.qf0.0.weight": np.eye(3)}, "relu")
    assert network(X) == pytest.approx(np.tanh(X.clip(0, 2)), abs=1e-6)


@pytest.mark.parametrize("scale", [2.0, [2.0, 0.5], [[2.0, 0.5]]])
def test_a_stored_action_scale_is_kept(scale):
    actor = nn.Module()
    actor.fc1, actor.fc_mean, actor.fc_logstd = nn.Linear(3, 4), nn.Linear(4, 2), nn.Linear(4, 2)
    actor.register_buffer("action_scale", torch.tensor(scale))
    actor.register_buffer("action_bias", torch.tensor(scale) - 1)
    mean = actor.fc_mean(actor.fc1(torch.tensor(X)).relu()).detach()
    squashed, plain = (
        pytest.approx((y * actor.action_scale + actor.action_bias).numpy(), abs=1e-5)
        for y in (mean.tanh(), mean)
    )
    assert from_state_dict(actor.state_dict(), "relu")(X) == squashed  # as CleanRL names them
    state, layers = {"actor": actor.state_dict(), "loss": torch.tensor(1.0)}, ["fc1", "fc_mean"]
    assert from_state_dict(state, ["relu", "tanh"], layers=layers)(X) == squashed
    assert from_state_dict(state, ["relu", "none"], layers=layers)(X) == plain
    with pytest.raises(InputError, match="give 2 activations"):
        from_state_dict(state, "relu", layers=layers)


def test_another_number_beside_the_weights_is_not_passed_over():
    with pytest.raises(InputError, match="holds max_torque"):
        from_state_dict({**mlp().state_dict(), "max_torque": torch.tensor(2.0)}, "relu")


@pytest.mark.parametrize("module", [b"numpy.core.", b"numpy._core."])
def test_a_checkpoint_may_hold_numbers_of_either_numpy(tmp_path, module):
    with (
        zipfile.ZipFile(DATA / "rl_games.pt") as source,
        zipfile.ZipFile(tmp_path / "net.pt", "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"numpy._core.", module))
    assert read_checkpoint(tmp_path / "net.pt")["last_mean_rewards"] == 3


def test_another_onnx_output_can_be_chosen():
    path = DATA / "rl_games.onnx"
    assert from_onnx(path, output=onnx.load(path).graph.output[2].name).targets == ("y0",)


def test_onnx_inputs_are_joined_and_weights_may_lie_in_a_second_file(tmp_path):
    class Dynamics(nn.Sequential):
        def forward(self, x, u):
            return super().forward(torch.cat([u, x], dim=1))

    module, path = Dynamics(*mlp(nn.Tanh())), tmp_path / "net.onnx"
    parts = torch.tensor(X[:, :2]), torch.tensor(X[:, 2:])
    torch.onnx.export(module, parts, path, dynamo=False)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w", size_threshold=0)
    assert from_onnx(path)(X) == pytest.approx(module(*parts).detach().numpy(), abs=1e-5)
    (tmp_path / "w").unlink()
    with pytest.raises(InputError, match="damaged"):
        from_onnx(path)


def test_state_dicts_in_their_many_forms():
    deep = nn.Sequential(*(m for _ in range(6) for m in (nn.Linear(3, 3), nn.Tanh())))
    assert from_state_dict(dict(sorted(deep.state_dict().items())), "tanh")(X) == output(deep[:-1])
    assert from_state_dict(deep.state_dict(), ["tanh"] * 6)(X) == output(deep)
    module = mlp(nn.Sigmoid())
    wrapped = {f"module.{name}": value for name, value in module.state_dict().items()}
    checkpoint = {"model": wrapped, "optimiser": torch.optim.Adam(module.parameters()).state_dict()}
    assert from_state_dict(checkpoint, ["sigmoid", "relu"])(X) == output(module)
    for normalise in (nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm):
        module = spectral(normalise)
        assert from_torch(module)(X) == output(module)
        assert from_state_dict(module.state_dict(), "relu")(X) == output(module)
    module = Custom(lambda m, x: m.head(m.first(x).relu()))
    assert from_state_dict(module.state_dict(), "relu", layers=["first", "head"])(X) == output(
        module
    )


@pytest.mark.parametrize(
    ("make", "activation", "message"),
    [
        (mlp, (), "does not record its activation"),
        (mlp, "gelu", "unknown activation 'gelu'"),
        (mlp, ["relu"] * 5, "5 activations"),
        (lambda: mlp(nn.LayerNorm(4)), "relu", "layer 1 is a LayerNorm"),
        (lambda: mlp(nn.BatchNorm1d(4)), "relu", "layer 1 is a BatchNorm"),
        (lambda: mlp(nn.Conv1d(1, 1, 1)), "relu", "layer 1 is a Conv1d"),
        (lambda: nn.Sequential(mlp(), mlp()), "relu", "layer 1.0 takes 3 values"),
        (lambda: Custom(None), "relu", "holds mean"),
        (nn.ReLU, "relu", "no linear layer"),
    ],
)
def test_a_state_dicts_fault_is_named(make, activation, message):
    with pytest.raises(InputError, match=message):
        from_state_dict(make().state_dict(), activation)


def test_loading_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content in ({"0.weight": MakesAFolder()}, mlp()):
        torch.save(content, tmp_path / "net.pt")
        with pytest.raises(InputError, match="would run code"):
            read_checkpoint(tmp_path / "net.pt")
    assert not (tmp_path / "ran").exists()


def test_oversized_networks_are_refused_before_they_are_built(tmp_path):
    with pytest.raises(InputError, match="over the limit"):
        from_state_dict({"weight": torch.zeros(1).expand(10**6, 10**6)})
    with (tmp_path / "net.onnx").open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(InputError, match="limit of 512 MiB"):
        from_onnx(tmp_path / "net.onnx")
    model = onnx.load(DATA / "rsl_rl_6.onnx")
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 10**9
    onnx.save(model, tmp_path / "net.onnx")
    with pytest.raises(InputError, match="1 to 4096"):
        from_onnx(tmp_path / "net.onnx")


def test_a_damaged_checkpoint_is_refused_or_unharmed(tmp_path):
    content, random, refused = (DATA / "rl_games.pt").read_bytes(), np.random.default_rng(0), 0
    expected = from_state_dict(read_checkpoint(DATA / "rl_games.pt"), "elu")(X)
    for place in random.permutation(len(content))[: int(os.environ.get("FUZZ", 200))]:
        damaged = bytearray(content)
        damaged[place] ^= random.integers(1, 256)
        (tmp_path / "net.pt").write_bytes(damaged)
        try:
            network = from_state_dict(read_checkpoint(tmp_path / "net.pt"), "elu")
        except InputError:
            refused += 1
        else:
            assert np.array_equal(network(X), expected)
    assert refused > 80


def test_checkpoints_without_checksums_still_open(tmp_path):
    state = mlp().state_dict()
    torch.save(state, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(state, tmp_path / "fast.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    if torch.__version__ >= "2.16":
        with pytest.raises(InputError, match=r"before torch 1\.6, .* save it again"):
            read_checkpoint(tmp_path / "old.pt")
    for name in ["fast.pt"] if torch.__version__ >= "2.16" else ["old.pt", "fast.pt"]:
        assert torch.equal(read_checkpoint(tmp_path / name)["0.weight"], state["0.weight"])


@pytest.mark.parametrize("name", ["rl_games.onnx", "sb3_ppo.onnx", "split"])
def test_damaged_onnx_files_raise_only_input_errors(tmp_path, name):
    if name == "split":
        through_onnx(SUPPORTED["chunked head"](), tmp_path)
    content = (tmp_path / "net.onnx" if name == "split" else DATA / name).read_bytes()
    random, refused = np.random.default_rng(0), 0
    for _ in range(int(os.environ.get("FUZZ", 200))):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(len(content), size=2)] = random.integers(256, size=2)
        (path := tmp_path / name).write_bytes(damaged.tobytes())
        try:
            from_onnx(path)
        except InputError:
            refused += 1
    assert refused > 20


@pytest.mark.parametrize("readout", [False, True])
@pytest.mark.parametrize(
    ("sizes", "activation"),
    [((3, 2), "relu"), ((3, 5, 4, 4, 3, 2), ["elu", "tanh", "silu", "softsign"])],
)
def test_round_trips(random_network, sizes, activation, readout):
    network = random_network(sizes, activation, readout)
    module = to_torch(network, torch.float64)
    assert isinstance(module, nn.Sequential) != readout
    assert module(torch.tensor(X).double()).detach().numpy() == pytest.approx(network(X))
    for back in (from_torch(module), from_state_dict(module.state_dict(), activation)):
        assert back.sizes == sizes
        assert back(X) == pytest.approx(network(X))


@pytest.mark.parametrize("law", ["ensemble", "sta"])
def test_an_imported_network_adapts_and_goes_back_to_torch(command, law):
    module = mlp(nn.SiLU(), nn.Linear(4, 4), nn.Softsign())
    predictor = Predictor(from_torch(module), law=law)
    for k in range(1500):
        x = np.sin(k / 100 * np.array([1.0, 2.3, 3.1]))
        predictor.predict(k / 100, x)
        predictor.update(k / 100, [x[0] + 2, x[1]])
    predictor.adapted_network().save("adapted.npz")
    adapted = Network.load("adapted.npz")
    assert adapted(x) == pytest.approx([x[0] + 2, x[1]], abs=0.3)
    assert command("export adapted.npz --out net.pt2")[0] == 0
    program = torch.export.load("net.pt2").module()
    assert program(torch.tensor(X)).detach().numpy() == pytest.approx(adapted(X), abs=1e-4)
    assert command("export adapted.npz --out net.pt")[0] == 0
    module = module if adapted.readout is None else to_torch(adapted)
    module.load_state_dict(torch.load("net.pt", weights_only=True))
    assert adapted(X) == output(module)


def test_a_recording_gives_an_imported_network_its_range(command):
    rows = np.column_stack([np.arange(40) / 10, X])
    np.savetxt("data.csv", rows, delimiter=",", header="t,a,b,c", comments="")
    command("import --inputs a,b,c --recording data.csv --out m.npz", DATA / "rsl_rl_6.onnx")
    network = Network.load("m.npz")
    assert network.training_inputs == pytest.approx(X)
    assert network.sample_period == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import absent.onnx --out m.npz", "absent.onnx not found"),
        ("import net.onnx --out net.onnx", "would write over the input"),
        ("import net.onnx --out m.npz --inputs a,b", "3 inputs, but 2 names"),
        ("import net.onnx --out m.npz --onnx-output action", "unknown output 'action'"),
        ("import net.onnx --out m.npz --activation elu", "for state dicts"),
        ("import model.npz --out m.npz", "neither a torch nor an .onnx file"),
        ("export model.npz --out model.npz", "would write over the input"),
        ("export model.npz --out net.txt", "must end in .onnx"),
        ("export net.onnx --out net.pt", "not a ct_adapt model"),
    ],
)
def test_commands_name_a_mistake_in_one_line(command, random_network, line, message):
    Path("net.onnx").write_bytes((DATA / "rsl_rl_6.onnx").read_bytes())
    random_network().save("model.npz")
    status, text = command(line)
    assert (status, text.count("\n")) == (1, 1)
    assert message in text
    assert sorted(os.listdir()) == ["model.npz", "net.onnx"]
