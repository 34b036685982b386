"""The torch module of a network that has a read-out. It needs nothing but torch."""

import torch


class WithReadout(torch.nn.Module):
    """y = last(h) + readout([x; every hidden activation]). `layers` are named 0, 1, 2, …"""

    def __init__(self, layers: list[torch.nn.Module], readout: torch.nn.Module) -> None:
        super().__init__()
        for number, layer in enumerate(layers):
            self.add_module(str(number), layer)
        self.readout = readout

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Return y (..., targets) for x (..., inputs)."""
        *layers, last, readout = self.children()
        units = [x]
        for linear, activation in zip(layers[::2], layers[1::2], strict=True):
            units.append(activation(linear(units[-1])))
        return last(units[-1]) + readout(torch.cat(units, dim=-1))
