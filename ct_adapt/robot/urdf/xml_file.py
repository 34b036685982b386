"""Reads XML as leniently as the URDF and SDF parsers of ROS and Gazebo do."""

import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from ct_adapt.errors import InputError

MAX_BYTES = 4 * 2**20  # of a file together with all that it includes
NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def read_xml(path: Path) -> Element:
    """Return the root of an XML file, as it is written."""
    with path.open("rb") as file:
        return parse_xml(file.read(MAX_BYTES + 1), path.name)


def parse_xml(xml: bytes, name: str) -> Element:
    """Return the root. A comment may hold `--`, and prefixes need not be declared."""
    if len(xml) > MAX_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_BYTES >> 20} MiB")
    xml = re.sub(rb"(?s)<!--.*?(-->|\Z)", lambda comment: b"\n" * comment[0].count(b"\n"), xml)
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.ExternalEntityRefHandler = lambda *_: 0  # an error; by default it is silently left out
    try:
        parser.Parse(xml.lstrip(), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{name} is not valid XML: {error}") from None
    return builder.close()
