"""TorchScript files give torch's outputs, and are read as data. Traces are in test_exchange.py."""

import io
import os
import pickle
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from ct_adapt import InputError, Network
from ct_adapt.network.exchange import from_torch, from_torchscript

torch = pytest.importorskip("torch")
torchscript = pytest.importorskip("rigs.torchscript")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")  # torch has deprecated TorchScript

X = 3 * torch.randn(20, 3, generator=torch.Generator().manual_seed(0))
FUZZ = int(os.environ.get("FUZZ", 200))


class Policy(nn.Module):
    """A normaliser, one of each layer, an action scale, and a second head that is not supported."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.register_buffer("mean", torch.tensor([[1.0, -2.0, 0.5]]))
        self.scale, self.order, self.kind = torch.tensor([2.0, 0.25]), [1, 0], "squashed"
        kinds = [nn.ELU(), nn.SiLU(), nn.Softsign(), nn.LeakyReLU(0.2), nn.ReLU6(), nn.Dropout()]
        layers = [layer for kind in kinds for layer in (kind, nn.Linear(4, 4))]
        self.actor = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), *layers)
        self.actor(X)  # moves the running statistics

    def forward(self, x, deterministic: bool = True):
        if self.training or not deterministic:
            x = x + torch.randn_like(x)
        mean, log_std = self.actor((x - self.mean) / 2).chunk(2, dim=-1)
        action = torch.tanh(mean) if self.kind == "squashed" else mean.sin()
        action *= self.scale
        return action[:, self.order], log_std.exp()


def saved(module, folder):
    torchscript.save(module, folder / "net.pt")
    return folder / "net.pt"


def scripted(body):
    """Return a module whose forward has this body, and the matrices w (3, 3) and v (2, 3)."""
    module, random = type("Net", (nn.Module,), {})(), torch.Generator().manual_seed(0)
    module.w, module.v = (torch.randn(rows, 3, generator=random) for rows in (3, 2))
    module = torchscript.script(module)
    module.define("def forward(self, x):\n  " + body.replace("; ", "\n  ") + "\n")
    return module


def expected(module, x=X):
    y = module(x.clone())
    return pytest.approx((y[0] if isinstance(y, tuple) else y).detach().numpy(), abs=2e-5, rel=1e-4)


def members(module):
    with zipfile.ZipFile(io.BytesIO(module.save_to_buffer())) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(folder, contents):
    with zipfile.ZipFile(folder / "net.pt", "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return folder / "net.pt"


@pytest.fixture(scope="module")
def policy():
    return torchscript.script(Policy())  # in training mode, as exporters often leave it


def test_a_scripted_policy_gives_its_actions(policy, command, tmp_path):
    path, actions = saved(policy, tmp_path), expected(Policy().eval())
    assert command("import net.pt --inputs a,b,c --out m.npz")[0] == 0
    assert Network.load("m.npz")(X.numpy()) == actions
    assert from_torch(policy)(X.numpy()) == actions
    frozen = torchscript.freeze(torchscript.load(path).eval())
    assert from_torchscript(saved(frozen, tmp_path))(X.numpy()) == actions
    assert "3 inputs, but 2 names" in command("import net.pt --inputs a,b --out m.npz")[1]
    assert "for state dicts" in command("import net.pt --activation elu --out m.npz")[1]


def test_torch_is_not_even_imported(policy, tmp_path):
    code = (
        "import sys; from ct_adapt.network.exchange import from_torchscript;"
        "from_torchscript(sys.argv[1]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, saved(policy, tmp_path)], check=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_weights_may_be_of_any_precision_and_layout(dtype, tmp_path):
    layer = nn.Linear(3, 2).to(dtype)
    layer.weight = nn.Parameter(torch.randn(5, 4).to(dtype)[1:4, 1::2].T)
    network = from_torchscript(saved(torchscript.script(layer), tmp_path))
    assert np.array_equal(network.weights[0], layer.weight.detach().double().numpy())


def test_a_traces_inputs_are_put_end_to_end(tmp_path):
    class Dynamics(nn.Linear):
        def forward(self, x, u):
            return nn.functional.linear(torch.cat([u, x], dim=1), self.weight)

    module, parts = Dynamics(3, 2), (X[:, :2], X[:, 2:])
    network = from_torchscript(saved(torchscript.trace(module, parts), tmp_path))
    assert network(X.numpy()) == pytest.approx(module(*parts).detach().numpy(), abs=1e-5)
    with pytest.raises(InputError, match="several inputs"):
        from_torchscript(saved(torchscript.script(module), tmp_path))


def test_a_module_may_be_written_for_a_lone_vector(tmp_path):
    module = scripted("return (x @ self.w)[:2]")
    assert from_torchscript(saved(module, tmp_path))(X[0].numpy()) == expected(module, X[0])


def test_the_number_of_inputs_is_not_guessed(tmp_path):
    module, x = scripted("return x[:, -3:] @ self.w"), torch.cat([X, -X], dim=1)
    with pytest.raises(InputError, match="does not record its number of inputs"):
        from_torchscript(saved(module, tmp_path))
    assert from_torchscript(tmp_path / "net.pt", list("abcdef"))(x.numpy()) == expected(module, x)


STEPS = [
    "a = a @ self.w",
    "a = torch.addmm(self.v[0], a, self.w.t(), beta=2, alpha=-1)",
    "a = torch.add(1 - a, self.v[1], alpha=3)",
    "a = torch.sub(a, b, alpha=2) / self.v[0].abs().sqrt()",
    "a = torch.cat([a[:, 2:], b[:, :2]], 1)",
    "a = a.unsqueeze(0).transpose(1, 2).squeeze(0).t().flatten(1)",
    "a = a.reshape(-1, 3, 1).select(2, 0)",
    "a = torch.max(a, self.v[0]).clamp(max=0.5)",
    "a = a.clamp(1.0, -1.0) + a",
    "a = a * torch.sigmoid(b)",
    "a = a / (b.abs() + 1)",
    "a = torch.tanh(a)",
    "a.relu_()",
    "a *= 2",
    "b -= 1",
    "a[:, 1:] *= 3",
    "b = a",
    "b = a.clone()",
    "b = a.detach()",
    "b = a.float()[:, :]",
]


def test_random_programs_give_torchs_outputs_or_are_refused(tmp_path):
    random, accepted = np.random.default_rng(0), set()
    for _ in range(FUZZ):
        steps = random.choice(STEPS, random.integers(1, 6)).tolist()
        module = scripted("; ".join(["a = x @ self.w", "b = a + 0", *steps, "return a"]))
        try:
            network = from_torchscript(saved(module, tmp_path))
        except InputError as error:
            assert "damaged" not in str(error), steps
        else:
            with torch.jit.optimized_execution(False):
                assert network(X.numpy()) == expected(module), steps
            accepted.update(steps)
    assert len(accepted) >= len(STEPS) - 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return torch.sin(x @ self.w)", "sin in"),
        ("return x @ self.w + torch.randn_like(x)", "randn_like in"),
        ("if bool(x.max() > 9):;   x = -x; return x @ self.w", "max in"),
        ("for i in range(x.size(1)):;   x = x @ self.w; return x", "`for` in"),
        ("a = x @ self.w; a[:, 1:] *= 2; return a", "in place"),
        ("a = x @ self.w; a.narrow(1, 0, 1).zero_(); return a", "narrow in"),
        ("a = [x @ self.w]; a.append(x); return torch.cat(a, 1)", "append in"),
        ("return (x @ self.w).long()", "this use of to"),
        ("self.w = self.w + x; return x @ self.w", "recurrent .* keeps w"),
        ("y = x @ self.w; self.w[:1] = y; return y", "recurrent"),
        ("return self.w", "does not depend on its input"),
    ],
)
def test_what_no_network_computes_is_named(body, message, tmp_path):
    with pytest.raises(InputError, match=message):
        from_torchscript(saved(scripted(body), tmp_path))


def test_a_crafted_file_runs_nothing_and_is_refused(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    contents = members(scripted("return x @ self.w"))
    (code,) = (name for name in contents if name.endswith(".py"))
    call = f"    __import__('os').mkdir({str(tmp_path / 'ran')!r})\n    return".encode()
    for change, message in [
        ({"archive/data.pkl": pickle.dumps(MakesAFolder(), 2)}, "would run code"),
        ({code: contents[code].replace(b"    return", call)}, "__import__ in"),
        ({code: contents[code].replace(b"return", b"return self.forward(x), ")}, "over the limit"),
        ({"archive/data/0": b""}, "outside its storage"),
        ({code: contents[code] + b" " * 2**20}, "over the limit"),
    ]:
        with pytest.raises(InputError, match=message):
            from_torchscript(rewritten(tmp_path, contents | change))
    assert not (tmp_path / "ran").exists()


def test_a_flipped_weight_is_refused(policy, tmp_path):
    content = bytearray(policy.save_to_buffer())
    content[content.index(getattr(policy.actor, "0").weight.detach().numpy().tobytes())] ^= 1
    (tmp_path / "net.pt").write_bytes(content)
    with pytest.raises(InputError, match="damaged: Bad CRC"):
        from_torchscript(tmp_path / "net.pt")


def test_nonsense_under_valid_checksums_raises_only_input_errors(policy, tmp_path):
    contents = {name: text for name, text in members(policy).items() if "debug" not in name}
    code, random = [name for name in contents if name.endswith(".py")], np.random.default_rng(0)
    refused = 0
    for k in range(FUZZ):
        name = random.choice(code) if k % 2 else "archive/data.pkl"
        parts = re.findall(rb"\w+|." if k % 2 else rb".", contents[name], re.DOTALL)
        words = [i for i, part in enumerate(parts) if part.isalnum() or not k % 2]
        target, source = random.choice(words, 2)
        parts[target] = parts[source]
        try:
            from_torchscript(rewritten(tmp_path, contents | {name: b"".join(parts)}))
        except InputError:
            refused += 1
    assert refused > FUZZ / 4
