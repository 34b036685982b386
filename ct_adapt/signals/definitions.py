"""Decoders for a bag's message types, from the definitions in it or else from those installed."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ct_adapt.errors import InputError

MAX_DEFINITION_BYTES = 2**20
_MAX_FIELDS = 20_000  # of one type, with its fixed arrays of strings and messages spelt out
_TYPE_NAME = re.compile(r"[A-Za-z]\w*(/[A-Za-z]\w*){2}", re.ASCII)
_IDL_SEPARATOR = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)


def ros2_name(type_name: str) -> str:
    """Return `sensor_msgs/msg/Imu` for `sensor_msgs/Imu` too."""
    return type_name.replace("/", "/msg/") if type_name.count("/") == 1 else type_name


@lru_cache(maxsize=256)
def typestore_for(type_name: str, definition: str, ros2_header: bool) -> Typestore:
    """Return a store that can decode this type. `definition` is .msg or IDL text, or empty.

    To convert a ROS 1 message, rosbags needs the header of ROS 2, which has no sequence number.
    """
    if not _TYPE_NAME.fullmatch(type_name) or len(definition) > MAX_DEFINITION_BYTES:
        raise InputError(f"the message type {type_name[:80]!r} is not valid")
    try:
        types = _parse(type_name, definition)
        if ros2_header:
            types.pop("std_msgs/msg/Header", None)
        _add_and_count_fields(type_name, types, {})
        store = get_typestore(Stores.EMPTY)
        store.register({name: t for name, t in types.items() if name not in store.fielddefs})
        store.get_msgdef(type_name)
    except InputError:
        raise
    except Exception as error:  # rosbags parses the text and generates code: any error may come
        raise InputError(f"the definition of {type_name} is not valid: {error!s:.200}") from None
    return store


def _parse(type_name: str, definition: str) -> dict[str, Any]:
    if not definition.strip():
        return {}
    if not re.search(r"^\s*module\s+\w+\s*\{", definition, re.MULTILINE):
        return dict(get_types_from_msg(definition, type_name))
    parts = filter(str.strip, _IDL_SEPARATOR.split(definition))
    return {name: fields for part in parts for name, fields in get_types_from_idl(part).items()}


def _add_and_count_fields(type_name: str, types: dict[str, Any], counts: dict[str, int]) -> int:
    """Add to `types` whatever this type needs and lacks, and refuse one that is too large."""
    if type_name not in counts:
        if type_name not in types:
            types[type_name] = _installed(type_name)
        count = 1
        for _, (kind, detail) in types[type_name][1]:
            repeats = detail[1] if kind == Nodetype.ARRAY else 1
            if kind in (Nodetype.ARRAY, Nodetype.SEQUENCE):
                kind, detail = detail[0]
            if kind == Nodetype.NAME:
                count += repeats * _add_and_count_fields(detail, types, counts)
            else:
                count += repeats if "string" in detail[0] else 1
        if count > _MAX_FIELDS:
            raise InputError(f"{type_name} is over the limit of {_MAX_FIELDS:,} fields")
        counts[type_name] = count
    return counts[type_name]


def _installed(type_name: str) -> Any:
    """Bags from Humble and before hold no definitions: use the standard or installed ones."""
    standard = get_typestore(Stores.LATEST).fielddefs
    if type_name in standard:
        return standard[type_name]
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        path = Path(prefix, "share", f"{type_name}.msg")
        if path.is_file():
            return get_types_from_msg(path.read_text(encoding="utf-8"), type_name)[type_name]
    raise InputError(
        f"the bag holds no definition of {type_name}; source the workspace that defines it"
    )
