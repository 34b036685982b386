"""TorchScript files, read as data: torch never loads them, and their code is never run.

`pickles` reads the modules and their tensors. `program` follows the text of `forward` with a
symbolic input, through the arithmetic that `operators` lists.
"""

from ct_adapt.network.exchange.torchscript.reading import from_torchscript, script_network

__all__ = ["from_torchscript", "script_network"]
