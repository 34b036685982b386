"""Reads a user's SDF file through Gazebo's own parser, `gz sdf --print`.

The parser expands includes and converts old versions and URDF. Its output no longer says which
file an element came from, so it is given copies of the files, in which every path is absolute.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ct_adapt.errors import InputError
from ct_adapt.plants.gazebo_install import gazebo_environment, gazebo_missing
from ct_adapt.robot.urdf.xml_file import MAX_BYTES, NUMBER, parse_xml, read_xml

MAX_INCLUDE_DEPTH = 32
_PARSER_TIMEOUT = 60.0  # s

# Gazebo reads "1,5" as 1 without a word, so these are checked first.
_NUMBERS = ("inertial/mass", "inertial/inertia/*", "density", "axis/dynamics/*", "axis/limit/*")


def resolve(path: Path) -> Element:
    """Return the file as one `<sdf>` element, with no include and no relative collision mesh."""
    with tempfile.TemporaryDirectory(prefix="ct_adapt_sdf_") as folder:
        root = parse_xml(
            _print(_Copier(Path(folder)).copy(path.absolute())), "Gazebo's reading of it"
        )
    for uri in root.iterfind(".//collision//uri"):
        uri.text = str(_locate(uri.text, path.absolute().parent))
    return root


def remove_all(root: Element, *tags: str) -> None:
    """Remove every element that has one of these tags."""
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child.tag not in tags]


class _Copier:
    """Copies a file and all that it includes into one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._files, self._bytes = folder, 0, 0

    def copy(self, path: Path, depth: int = 0) -> Path:
        root = read_xml(path)
        self._files += 1
        self._bytes += path.stat().st_size
        if depth > MAX_INCLUDE_DEPTH:
            raise InputError(
                f"{path} includes itself, or is over {MAX_INCLUDE_DEPTH} includes deep"
            )
        if self._bytes > MAX_BYTES:
            raise InputError(f"with its includes it is over the limit of {MAX_BYTES >> 20} MiB")
        copy = self._folder / f"{self._files}.{'urdf' if root.tag == 'robot' else 'sdf'}"
        _check_numbers(root)
        remove_all(root, "plugin")  # the parser prints their text unescaped
        for uri in root.iterfind(".//collision//uri"):
            uri.text = _locate(uri.text, path.parent).as_uri()
        for mesh in root.iterfind(".//collision//mesh[@filename]"):  # in URDF
            mesh.set("filename", _locate(mesh.get("filename"), path.parent).as_uri())
        for uri in root.iterfind(".//include/uri"):
            uri.text = str(self.copy(_model_file(_locate(uri.text, path.parent)), depth + 1))
        ElementTree.ElementTree(root).write(copy, encoding="utf-8")
        return copy


def _print(path: Path) -> bytes:
    try:
        result = subprocess.run(
            ["gz", "sdf", "--print", str(path)],
            env=gazebo_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PARSER_TIMEOUT,
        )
    except OSError as error:
        raise gazebo_missing(f"its `gz` command does not run ({error.strerror})") from None
    except subprocess.TimeoutExpired:
        raise InputError(f"Gazebo did not read it within {_PARSER_TIMEOUT:g} s") from None
    # The parser may leave out what it cannot read and still exit with 0.
    log = re.sub(r"\x1b\[[\d;]*m", "", result.stderr.decode(errors="replace"))
    errors = re.findall(r"Error Code \d+:.*?Msg: (.*)", log) or re.findall(
        r"Error \[.*?\] (.*)", log
    )
    if errors or result.returncode:
        cause = " ".join(errors[:2]) or log.strip() or result.stdout.decode(errors="replace")[:200]
        raise InputError(f"Gazebo cannot read it: {cause}")
    return result.stdout


def _check_numbers(root: Element) -> None:
    for owner in (*root.iter("link"), *root.iter("joint")):
        for pattern in _NUMBERS:
            for element in owner.iterfind(f".//{pattern}"):
                text = (element.text or "").strip()
                is_unlimited = pattern == "axis/limit/*" and text.lower().lstrip("+-") == "inf"
                if text and not (NUMBER.fullmatch(text) or is_unlimited):
                    name = owner.get("name")
                    raise InputError(f"{element.tag} of {name!r} is not a number: {text[:40]!r}")


def _locate(uri: str | None, folder: Path) -> Path:
    """Return the file or folder that a file in `folder` names."""
    uri = (uri or "").strip()
    scheme, _, name = uri.rpartition("://")
    if scheme in ("http", "https"):
        raise InputError(f"a simulation downloads nothing: save {uri} and give its path")
    resources = ":".join(os.environ.get(key, "") for key in ("GZ_SIM_RESOURCE_PATH", "SDF_PATH"))
    folders = [Path(entry).absolute() for entry in resources.split(":") if entry]
    if scheme in ("model", "package"):  # a model's files name the folder that they are in
        folders = [*folders, folder, *folder.parents]
    else:
        folders = [folder, *folders]
    for candidate in (base / unquote(name) for base in folders):
        if name and os.path.exists(candidate):
            return candidate
    raise InputError(f"{uri!r} is neither in {folder} nor on GZ_SIM_RESOURCE_PATH")


def _model_file(path: Path) -> Path:
    """Return the file itself, or for a model's folder the newest that its model.config lists."""
    if not path.is_dir():
        return path
    config = path / "model.config"
    listed = read_xml(config).findall("sdf") if config.is_file() else []
    listed.sort(key=lambda entry: [int(n) for n in re.findall(r"\d+", entry.get("version", ""))])
    file = path / ((listed[-1].text or "").strip() if listed else "model.sdf")
    if not file.is_file():
        raise InputError(f"the included model {path} has no file {file.name}")
    return file
