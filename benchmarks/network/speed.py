"""`python -m benchmarks.network.speed`: seconds to train, import and export, on one thread.

The peer of training is the usual torch loop (autograd and `torch.optim.AdamW`), with the same
network, batch size and learning rate schedule. It makes one fit, with no validation and no held-out
error. Errors are on fresh samples without noise.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from ct_adapt.network import exchange
from ct_adapt.network.optimisers import BATCH
from ct_adapt.network.training import train

# joints, samples, hidden layers, steps (those of the default for this many samples)
TRAINING = [
    (1, 3000, (32, 32), 4000),
    (6, 300_000, (64, 64, 64), 12000),
    (12, 100_000, (128,) * 3, 12000),
]
SHAPES = [(2, 8, 16, 8, 1), (48, 512, 256, 128, 12), (1024, 2048, 2048, 64)]


def timed(call, *arguments, **options):
    start = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - start, result


def command(*words):
    line = [sys.executable, "-m", "ct_adapt", *map(str, words)]
    return timed(subprocess.run, line, check=True, capture_output=True)[0]


def torques(joints, samples, seed):
    """Return an arm's angles and speeds, and torques of gravity, coupling and friction."""
    x = np.random.default_rng(seed).uniform(-1.5, 1.5, (samples, 2 * joints))
    angle, speed = np.split(x, 2, axis=1)
    return x, 5 * np.sin(angle + np.roll(angle, 1, axis=1)) + speed * speed[:, ::-1] + np.tanh(
        5 * speed
    )


def mlp(sizes, activation):
    pairs = [(torch.nn.Linear(*shape), activation()) for shape in pairwise(sizes)]
    return torch.nn.Sequential(*[layer for pair in pairs for layer in pair][:-1])


def usual_loop(x, y, hidden, steps):
    module = mlp((x.shape[1], *hidden, y.shape[1]), torch.nn.ReLU)
    optimiser = torch.optim.AdamW(module.parameters(), 0.01 * min(1, 32 / max(hidden)), fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    inputs, labels = torch.tensor(x).float(), torch.tensor(y / y.std(axis=0)).float()
    for batch in torch.randint(len(x), (steps, BATCH)):
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(module(inputs[batch]), labels[batch]).backward()
        optimiser.step()
        schedule.step()
    return lambda new: module(torch.tensor(new).float()).detach().numpy() * y.std(axis=0)


def training_row(folder, joints, samples, hidden, steps):
    (x, y), (new_x, new_y) = torques(joints, samples, 0), torques(joints, 2000, 1)
    y += np.random.default_rng(2).normal(0, 0.1, y.shape)
    seconds, result = timed(train, x, y, hidden=hidden)
    peer_seconds, peer = timed(usual_loop, x, y, hidden, steps)
    errors = [np.sqrt(np.mean((f(new_x) - new_y) ** 2)) for f in (result.network, peer)]
    names = result.network.inputs, result.network.targets
    header, rows = ",".join(["t", *names[0], *names[1]]), np.c_[np.arange(samples) / 100, x, y]
    np.savetxt(folder / "data.csv", rows, "%.7g", ",", header=header, comments="")
    inputs, targets, widths = (",".join(map(str, words)) for words in (*names, hidden))
    options = ["--inputs", inputs, "--targets", targets, "--hidden", widths]
    whole = command("train", folder / "data.csv", *options, "--out", folder / "m.npz")
    shape = "-".join(map(str, result.network.sizes))
    times = f"{whole:.1f} | {seconds:.2f} | {peer_seconds:.2f}"
    return f"| {shape} | {samples:,} | {times} | {errors[0]:.3f} | {errors[1]:.3f} |"


def exchange_row(folder, sizes):
    module, model = mlp(sizes, torch.nn.ELU), folder / "m.npz"
    checkpoint, graph = folder / "net.pt", folder / "net.onnx"
    torch.save(module.state_dict(), checkpoint)
    torch.onnx.export(module, (torch.zeros(1, sizes[0]),), graph, dynamo=False)
    network = exchange.from_onnx(graph)
    seconds = [
        timed(exchange.from_torch, module)[0],
        timed(lambda: exchange.from_state_dict(exchange.read_checkpoint(checkpoint), "elu"))[0],
        timed(exchange.from_onnx, graph)[0],
        timed(exchange.to_torch, network)[0],
        command("import", graph, "--out", model),
        command("import", checkpoint, "--activation", "elu", "--out", model),
        command("export", model, "--out", checkpoint),
    ]
    return f"| {'-'.join(map(str, sizes))} | " + " | ".join(f"{s:.3f}" for s in seconds) + " |"


def main(folder):
    x, y = torques(1, 100, 0)  # loads the compiled kernels, and torch's lazy parts
    train(x, y, steps=1), usual_loop(x, y, (2,), 1), exchange_row(folder, (2, 2))
    print("| Network | Samples | `ct-adapt train` | `train()` | Usual loop | RMSE | Its RMSE |")
    print("|---" * 7 + "|")
    for case in TRAINING:
        print(training_row(folder, *case), flush=True)
    print(
        "\n| Network | `from_torch` | `from_state_dict` | `from_onnx` | `to_torch` "
        "| `import` ONNX | `import` state dict | `export` |"
    )
    print("|---" * 8 + "|")
    for sizes in SHAPES:
        print(exchange_row(folder, sizes), flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    warnings.simplefilter("ignore", DeprecationWarning)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
