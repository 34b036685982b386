"""Where the numbers lie in a serialised message.

A topic's messages mostly differ in their numbers alone. NumPy then reads a field out of thousands
of them at once, many times faster than decoding each.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from rosbags.interfaces import Nodetype

from ct_adapt.signals.fields import Step

MAX_ITEMS = 2**20  # texts and messages in one message's lists; each becomes an object
_CDR_HEADER_BYTES = 4
_NUMPY_NAMES = {"char": "uint8"}


class ByteLayout:
    """The layout of `data`, a message in CDR or in the format of ROS 1.

    The message ends at `size`. Up to `most_padding` bytes may follow: CDR rounds a message up to
    four bytes, and `rclpy.serialize_message` also leaves room to align each empty array.
    """

    def __init__(
        self, data: bytes, type_name: str, definitions: Mapping[str, Any], is_cdr: bool
    ) -> None:
        self._data, self._definitions, self._is_cdr = data, definitions, is_cdr
        self._order: Literal["big", "little"] = "big" if is_cdr and not data[1] else "little"
        self._position = _CDR_HEADER_BYTES * is_cdr
        self._is_structure = np.zeros(len(data), dtype=bool)  # all but numbers and padding
        self._is_structure[: self._position] = True
        self._numbers: dict[tuple[Step, ...], tuple[int, np.dtype[Any]]] = {}
        self._items = 0
        self.most_padding = 3 if is_cdr else 0
        self._walk((), Nodetype.NAME, type_name)
        self.size = self._position

    def has_number_at(self, steps: Sequence[Step]) -> bool:
        """Say whether `steps` lead to a number, rather than to a message."""
        return tuple(steps) in self._numbers

    def is_shared_by(self, messages: NDArray[np.uint8]) -> bool:
        """Say whether each row of `messages` has our texts and lengths, in the same places."""
        ours = np.frombuffer(self._data, np.uint8)[self._is_structure]
        return bool((messages[:, self._is_structure] == ours).all())

    def column(self, messages: NDArray[np.uint8], steps: Sequence[Step]) -> NDArray[Any]:
        """Return from each row of `messages` the number that `steps` lead to."""
        *fields, last = steps
        path, index = (fields, last) if isinstance(last, int) else (steps, 0)
        start, dtype = self._numbers[tuple(path)]
        start += index * dtype.itemsize
        return np.ndarray(len(messages), dtype, messages, start, messages.strides[:1])

    def _walk(self, steps: tuple[Step, ...], kind: Nodetype, detail: Any) -> None:
        if kind == Nodetype.NAME:
            for name, field in self._definitions[detail][1]:
                if self._is_cdr or name != "structure_needs_at_least_one_member":
                    self._walk((*steps, name), *field)
        elif kind != Nodetype.BASE:
            item, count = detail
            count = self._length() if kind == Nodetype.SEQUENCE else count
            if item[0] == Nodetype.BASE and item[1][0] != "string":
                self._pass_numbers(steps, item[1][0], count)
            else:
                if self._is_cdr and count > len(self._data):
                    raise ValueError("it ends too soon")
                self._items += count
                if self._items > MAX_ITEMS:
                    raise ValueError(f"its lists are over the limit of {MAX_ITEMS:,} items")
                for index in range(count):
                    self._walk((*steps, index), *item)
        elif detail[0] == "string":
            self._pass_structure(self._length())
        else:
            self._pass_numbers(steps, detail[0], 1)

    def _pass_numbers(self, steps: tuple[Step, ...], name: str, count: int) -> None:
        dtype = np.dtype(_NUMPY_NAMES.get(name, name)).newbyteorder(
            ">" if self._order == "big" else "<"
        )
        if count:
            self._align(dtype.itemsize)
        elif self._is_cdr:
            self.most_padding += 8
        self._numbers[steps] = self._position, dtype
        self._position += count * dtype.itemsize

    def _length(self) -> int:
        self._align(4)
        if self._position + 4 > len(self._data):
            raise ValueError("it ends too soon")
        return int.from_bytes(self._pass_structure(4), self._order)

    def _pass_structure(self, size: int) -> bytes:
        span = slice(self._position, self._position + size)
        self._is_structure[span] = True
        self._position += size
        return self._data[span]

    def _align(self, size: int) -> None:
        if self._is_cdr:
            self._position += (_CDR_HEADER_BYTES - self._position) % size
