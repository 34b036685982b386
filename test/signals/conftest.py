"""Writes bags with rosbags, and runs the command line in this process."""

import csv
import dataclasses
import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ct_adapt import Network
from ct_adapt.cli import main

EPOCH_NS = 1_700_000_000 * 10**9


def as_time(stamp_ns):
    return dict(zip(("sec", "nanosec"), divmod(stamp_ns, 10**9), strict=True))


class Bags:
    """Builds messages, with zeros in the fields not given, and writes them."""

    def __init__(self, folder, store=Stores.LATEST):
        self.folder = folder
        self.store = get_typestore(Stores.EMPTY)
        self.store.register(get_typestore(store).fielddefs)

    def define(self, type_name, text):
        self.store.register(get_types_from_msg(text, type_name))

    def message(self, type_name, **values):
        kind = self.store.types[type_name]
        fields = self.store.fielddefs[type_name][1]
        assert dataclasses.is_dataclass(kind) and set(values) <= {name for name, _ in fields}
        return kind(*(self._value(field, values.get(name)) for name, field in fields))

    def _value(self, field, value):
        kind, detail = field
        if kind == Nodetype.NAME:
            if isinstance(value, int):  # a header, by its stamp
                value = {"stamp": as_time(value)}
            return self.message(detail, **(value or {}))
        if kind == Nodetype.BASE:
            return ("" if detail[0] == "string" else 0) if value is None else value
        item, size = detail
        if value is None:
            value = [None] * size * (kind == Nodetype.ARRAY)
        items = [self._value(item, each) for each in value]
        is_numeric = item[0] == Nodetype.BASE and item[1][0] != "string"
        return np.array(items, item[1][0].replace("char", "uint8")) if is_numeric else items

    def joints(self, stamp_ns, **joints):
        """Each joint is (position, velocity, effort)."""
        position, velocity, effort = zip(*joints.values(), strict=True)
        arrays = {"position": position, "velocity": velocity, "effort": effort}
        return self.message("sensor_msgs/msg/JointState", header=stamp_ns, name=joints, **arrays)

    def transforms(self, *frames):
        """Each frame is (parent, child, stamp, x)."""
        items = [
            {
                "header": {"stamp": as_time(stamp_ns), "frame_id": parent},
                "child_frame_id": child,
                "transform": {"translation": {"x": x}, "rotation": {"w": 1}},
            }
            for parent, child, stamp_ns, x in frames
        ]
        return self.message("tf2_msgs/msg/TFMessage", transforms=items)

    def arm(self, count=400):
        """Return the entries of a joint at 100 Hz."""
        t = np.arange(count) / 100
        rows = np.column_stack([np.sin(t), np.cos(3 * t), 2 * np.sin(t) + 1]).tolist()
        stamps = [EPOCH_NS + k * 10**7 for k in range(count)]
        return [
            ("/joint_states", stamp + 1000, self.joints(stamp, elbow=row, wrist=(0, 0, 0)))
            for stamp, row in zip(stamps, rows, strict=True)
        ]

    def write(self, entries, storage="mcap", compression=None, name="bag", little_endian=True):
        """Write (topic, receive time, message) to a bag of this storage: mcap, sqlite3 or ros1."""
        path = self.folder / (f"{name}.bag" if storage == "ros1" else name)
        if storage == "ros1":
            writer = rosbag1.Writer(path)
            writer.chunk_threshold = 2**13
            if compression:
                writer.set_compression(rosbag1.Writer.CompressionFormat[compression.upper()])
        else:
            plugin = rosbag2.StoragePlugin[storage.upper()]
            writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
            if compression:
                mode = rosbag2.CompressionMode[compression.upper()]
                writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
        connections = {}
        with writer:
            for topic, received_ns, message in entries:
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=self.store)
                if storage == "ros1":
                    data = self.store.serialize_ros1(message, kind)
                else:
                    data = self.store.serialize_cdr(message, kind, little_endian=little_endian)
                writer.write(connections[topic], received_ns, data)
        return path


@pytest.fixture
def bags(tmp_path):
    return Bags(tmp_path)


@pytest.fixture
def ros1_bags(tmp_path):
    """With the types of ROS 1, whose headers have a sequence number."""
    return Bags(tmp_path, Stores.ROS1_NOETIC)


@pytest.fixture
def file(tmp_path):
    """Return a function that writes text or bytes to a file, and gives its path."""

    def write(text, name="recording.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


@pytest.fixture
def listed(command):
    """Return a function that runs `inspect`, and gives each signal's count, rate and range."""

    def run(*arguments):
        result = command("inspect", *arguments)
        assert result.status == 0, result.err
        pattern = r"(.*?) +([\d,]+) samples +(?:(\S+) Hz)? +(\S+) to (\S+)"
        return {
            name: tuple(float(number.replace(",", "") or 0) for number in numbers)
            for name, *numbers in re.findall(pattern, result.out)
        }

    return run


@pytest.fixture
def model(tmp_path):
    """Return a function that saves a small random model of these signals."""

    def save(inputs=("a", "b"), targets=("y",), name="model.npz"):
        random = np.random.default_rng(0)
        weights = [random.normal(size=(8, len(inputs))), random.normal(size=(len(targets), 8)) / 3]
        biases = [random.normal(size=8), np.zeros(len(targets))]
        seen = random.normal(size=(200, len(inputs)))
        Network(weights, biases, "tanh", inputs, targets, training_inputs=seen).save(
            tmp_path / name
        )
        return tmp_path / name

    return save


@pytest.fixture
def command(capsys):
    """Return a function that runs ct-adapt, and gives its status and output."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def replay(command, tmp_path):
    """Return a function that replays, and gives the files that were written."""

    def run(recording, model, *options):
        out = tmp_path / "out"
        result = command("replay", recording, "--model", model, "--out", out, *options)
        assert result.status == 0, result.err
        with (out / "predictions.csv").open(encoding="utf-8", newline="") as file:
            result.headings, *rows = csv.reader(file)
        result.rows = np.array(rows, dtype=float)
        result.predicted = result.rows[:, 2::3]
        result.summary = json.loads((out / "summary.json").read_text(encoding="utf-8"))
        result.report = (out / "report.html").read_text(encoding="utf-8")
        result.folder = out
        return result

    return run
