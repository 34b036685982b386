"""The paper's law as its authors would write it, in torch."""

import torch

from rigs.adaptation.runs import DT

K1, K2 = 50.0, 1.0


def torch_layers(network, dtype=torch.float32):
    """Return the hidden layers as one frozen module, and the last layer."""
    layers = []
    for weight, bias in zip(network.weights, network.biases, strict=True):
        layer = torch.nn.Linear(*weight.shape[::-1], dtype=dtype).requires_grad_(False)
        layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        layers += [layer, torch.nn.ReLU()]
    return torch.nn.Sequential(*layers[:-2]), layers[-2]


def torch_sta(network, dtype=torch.float32):
    """Equations (10)-(12) of the paper by explicit Euler, with Γ from torch's jvp."""
    body, last = torch_layers(network, dtype)
    z = torch.zeros_like(last.bias)

    def step(t, x, x_dot, y):
        x, x_dot, y = (torch.from_numpy(part).to(dtype) for part in (x, x_dot, y))
        hidden, hidden_rate = torch.func.jvp(body, (x,), (x_dot,))
        predicted = last(hidden)
        error = predicted - y
        rate = 0.5 * (z - K1 * error.abs().sqrt() * error.sign() - last.weight @ hidden_rate)
        last.bias += DT * rate
        last.weight += DT * torch.outer(rate, hidden / (hidden @ hidden))
        z.sub_(DT * K2 * error.sign())
        return predicted

    return step
