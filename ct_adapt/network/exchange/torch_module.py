"""A network as a torch module."""

from typing import Any

from ct_adapt.network.extras import require
from ct_adapt.network.model import Network

_ACTIVATIONS = {
    "relu": "ReLU",
    "tanh": "Tanh",
    "elu": "ELU",
    "silu": "SiLU",
    "softsign": "Softsign",
}


def to_torch(network: Network, dtype: Any = None) -> Any:
    """Return a module that computes `network(x)`, in `dtype` or else torch's default.

    It is a plain `Sequential` of Linear layers and activations. With a read-out it is a
    `WithReadout`, which holds the same layers and then a Linear named `readout`.
    """
    network.refuse_physics("a torch module")
    torch = require("torch")

    def linear(weight: Any, bias: Any) -> Any:
        shape = weight.shape[::-1]
        layer = torch.nn.utils.skip_init(torch.nn.Linear, *shape, bias is not None, dtype=dtype)
        layer.weight.data.copy_(torch.tensor(weight))
        if bias is not None:
            layer.bias.data.copy_(torch.tensor(bias))
        return layer

    layers = [linear(network.weights[0], network.biases[0])]
    for i, activation in enumerate(network.activations, 1):
        layers.append(getattr(torch.nn, _ACTIVATIONS[activation])())
        layers.append(linear(network.weights[i], network.biases[i]))
    if network.readout is None:
        return torch.nn.Sequential(*layers).eval()

    from ct_adapt.network.exchange.with_readout import WithReadout

    return WithReadout(layers, linear(network.readout, None)).eval()
