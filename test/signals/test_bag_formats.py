"""Bags of every format, written by rosbags and by mcap, whole, cut short and damaged."""

import contextlib
import shutil
import sqlite3
import struct
import subprocess
import sys

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from ct_adapt import InputError
from ct_adapt.signals.bags import open_bag
from ct_adapt.signals.batches import Batch, one_by_one
from ct_adapt.signals.containers.base import zstd
from ct_adapt.signals.messages import TopicReader
from ct_adapt.signals.names import group_by_topic
from ct_adapt.signals.overview import overview
from ct_adapt.signals.recording import open_recording, read_runs

ELBOW = ["/joint_states/elbow/position", "/joint_states/elbow/velocity"]
FORMATS = [
    *(("mcap", compression) for compression in (None, "storage", "file", "message")),
    *(("sqlite3", compression) for compression in (None, "file", "message")),
    *(("ros1", compression) for compression in (None, "bz2", "lz4")),
]


def elbow_rows(path, notices=None):
    """Return how many rows of `Bags.arm` there are, having checked them."""
    (run,) = read_runs(path, ELBOW, notices=notices)
    t = np.arange(len(run.t)) / 100
    np.testing.assert_array_equal(run.t, t)
    np.testing.assert_allclose(run.values, np.column_stack([np.sin(t), np.cos(3 * t)]), atol=1e-15)
    return len(t)


def storage_file(bag):
    return bag if bag.is_file() else next(p for p in bag.iterdir() if p.suffix != ".yaml")


def write_with_mcap(bags, entries, **options):
    writing = pytest.importorskip("mcap.writer")
    kind, path = entries[0][2].__msgtype__, bags.folder / "other.mcap"
    options["compression"] = writing.CompressionType[options.get("compression", "NONE")]
    with path.open("wb") as file:
        writer = writing.Writer(file, chunk_size=2**13, **options)
        writer.start("ros2")
        text = bags.store.generate_msgdef(kind, ros_version=2)[0]
        schema = writer.register_schema(kind, "ros2msg", text.encode())
        channel = writer.register_channel(entries[0][0], "cdr", schema)
        for _, time_ns, message in entries:
            data = bytes(bags.store.serialize_cdr(message, kind))
            writer.add_message(channel, time_ns, data, time_ns)
        writer.finish()
    return path


def assert_reads_as_rosbags_does(path):
    recording = open_recording(path)
    groups, _ = group_by_topic(recording.signals(), open_bag(path).topics)
    with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
        for topic, names in groups.items():
            reader = TopicReader(topic, names)
            expected = [
                reader.read(bag.deserialize(data, connection.msgtype), time_ns)
                for connection, time_ns, data in bag.messages(bag.topics[topic].connections)
            ]
            found = list(one_by_one(recording.read(names, survey=True)))
            assert repr(found) == repr(expected)


@pytest.mark.parametrize(("storage", "compression"), FORMATS)
def test_every_format_gives_the_same_samples(bags, ros1_bags, storage, compression):
    bags = ros1_bags if storage == "ros1" else bags
    bag, notices = bags.write(bags.arm(), storage, compression), []
    assert elbow_rows(bag, notices) == elbow_rows(storage_file(bag)) == 400
    assert notices == []


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "ZSTD"},
        {"compression": "LZ4"},
        {"use_chunking": False},
        {"use_statistics": False},
        {"repeat_channels": False, "repeat_schemas": False},
        {"repeat_schemas": False},
    ],
)
def test_files_of_the_mcap_library_are_read(bags, options):
    assert elbow_rows(write_with_mcap(bags, bags.arm(), **options)) == 400


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_split_bag_with_no_metadata_is_read_in_order(bags, tmp_path, storage):
    entries, split, notices = bags.arm(240), tmp_path / "split", []
    split.mkdir()
    for number in range(12):
        part = storage_file(bags.write(entries[20 * number :][:20], storage, name=f"p{number}"))
        part.rename(split / f"split_{number}{part.suffix}")
    assert elbow_rows(split, notices) == 240
    assert "no usable metadata.yaml" in notices[0]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        ("mcap", None),
        ("mcap", "storage"),
        ("mcap", "file"),
        ("sqlite3", None),
        ("ros1", None),
        ("ros1", "bz2"),
    ],
)
def test_a_bag_cut_short_is_read_up_to_the_cut(bags, ros1_bags, storage, compression):
    bags = ros1_bags if storage == "ros1" else bags
    bag, notices = bags.write(bags.arm(3000), storage, compression), []
    file = storage_file(bag)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    assert 700 < elbow_rows(bag, notices) < 3000
    assert "cut short" in notices[0]
    with pytest.raises(Exception, match=r"."), AnyReader([bag]) as reader:  # why we have readers
        list(reader.messages())


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
def test_no_place_of_the_cut_gives_a_wrong_value(bags, ros1_bags, storage):
    bags = ros1_bags if storage == "ros1" else bags
    file = storage_file(bags.write(bags.arm(300), storage))
    whole = file.read_bytes()
    for size in range(len(whole) * 3 // 4, len(whole) * 3 // 4 + 4096, 37):
        file.write_bytes(whole[:size])
        assert 50 < elbow_rows(file) < 300


def test_the_journal_of_a_killed_sqlite_recorder_is_read_and_left_as_it_is(bags, tmp_path):
    file, copy = storage_file(bags.write(bags.arm(), "sqlite3")), tmp_path / "killed.db3"
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as database:
        last_rows = database.execute("SELECT * FROM messages WHERE id > 300").fetchall()
        database.execute("DELETE FROM messages WHERE id > 300")
        database.execute("PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", last_rows)
        for end in ("", "-wal"):
            shutil.copy(f"{file}{end}", f"{copy}{end}")
    before = copy.read_bytes()
    assert elbow_rows(copy) == 400
    assert copy.read_bytes() == before


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_reset_simulation_is_two_runs_on_every_topic(bags, storage):
    entries = []
    for run in range(2):
        for k in range(1, 300):
            entries += [
                (topic, k * 10**7, bags.joints(k * 10**7, j=(1000 * run + k, 0, 0)))
                for topic in ("/a", "/b")
            ]
    runs = read_runs(bags.write(entries, storage), ["/a/j/position", "/b/j/position"])
    expected = [[[1000 * run + k] * 2 for k in range(1, 300)] for run in range(2)]
    assert [run.values.tolist() for run in runs] == expected


@pytest.mark.parametrize("storage", ["mcap", "big-endian", "ros1"])
@pytest.mark.parametrize("seed", range(8))
def test_random_types_of_the_users_own_are_read_as_rosbags_reads_them(bags, storage, seed):
    random = np.random.default_rng(seed)
    kinds = ["bool", "byte", "char", "int8", "uint16", "int32", "uint64", "float32", "float64"]
    kinds += ["string", "std_msgs/Empty"]

    def define(name, kinds):
        fields = [(random.choice(kinds), random.choice(["", "", "[2]", "[]"])) for _ in range(9)]
        fields = [(kind, shape, random.integers(3)) for kind, shape in [*fields, ("int16", "")]]
        text = "\n".join(f"{kind}{shape} f{k}" for k, (kind, shape, _) in enumerate(fields))
        bags.define(f"my_msgs/msg/{name}", text)
        return fields

    def fill(fields):
        def one(kind):
            others = {"string": "abc", "std_msgs/Empty": {}, "bool": bool(random.integers(2))}
            return fill(inner) if kind == "Inner" else others.get(kind, int(random.integers(100)))

        return {
            f"f{k}": [one(kind) for _ in range(count if shape == "[]" else 2)]
            if shape
            else one(kind)
            for k, (kind, shape, count) in enumerate(fields)
        }

    inner = define("Inner", kinds)
    outer = define("Outer", [*kinds, "Inner", "Inner", "Inner"])
    entries = [("/t", k + 1, bags.message("my_msgs/msg/Outer", **fill(outer))) for k in range(20)]
    is_big = storage == "big-endian"
    bag = bags.write(entries, "mcap" if is_big else storage, little_endian=not is_big)
    assert_reads_as_rosbags_does(bag)
    recording = open_recording(bag)
    assert any(isinstance(item, Batch) for item in recording.read(recording.signals()))


def test_joints_that_swap_places_in_messages_of_one_size_are_not_mixed_up(bags):
    joints = [("a", (1, 0, 0)), ("b", (2, 0, 0))]
    entries = [
        ("/j", k, bags.joints(k, **dict(joints[:: -1 if k == 60 else 1]))) for k in range(1, 99)
    ]
    (run,) = read_runs(bags.write(entries), ["/j/a/position"])
    assert run.values.tolist() == [[1]] * 98


def test_a_type_that_an_old_bag_does_not_define_comes_from_the_workspace(
    bags, tmp_path, monkeypatch
):
    bags.define("old_msgs/msg/Motor", "float64 current")
    entries = [("/m", k, bags.message("old_msgs/msg/Motor", current=k)) for k in (1, 2)]
    bag = bags.write(entries, "sqlite3")
    with contextlib.closing(sqlite3.connect(storage_file(bag))) as database:
        database.execute("DROP TABLE message_definitions")
    with pytest.raises(InputError, match="source the workspace"):
        read_runs(bag, ["/m/current"])
    (tmp_path / "share/old_msgs/msg").mkdir(parents=True)
    (tmp_path / "share/old_msgs/msg/Motor.msg").write_text("float64 current")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    assert read_runs(bag, ["/m/current"])[0].values.tolist() == [[1], [2]]


def test_a_ros1_message_is_played_as_ros2_would_send_it(bags, ros1_bags):
    bag = open_bag(ros1_bags.write(ros1_bags.arm(3), "ros1"))
    expected = [bytes(bags.store.serialize_cdr(m, m.__msgtype__)) for _, _, m in bags.arm(3)]
    assert [data for _, _, data in bag.raw_messages(["/joint_states"])] == expected


@pytest.mark.parametrize(
    ("name", "signal", "count"),
    [
        ("husky_outdoors.bag", "/imu/data/angular_velocity/z", 11_865),
        ("turtlebot3.bag", "/joint_states/wheel_left_joint/position", 2741),
        ("joints_1khz.bag", "/fake_joints_state/joint_0/position", 2725),
        ("imu_sqlite3", "/imu/orientation/x", 1565),
    ],
)
def test_the_public_bags_are_inspected(public_data, command, name, signal, count):
    result = command("inspect", public_data / "bags" / name)
    lines = {line.split()[0]: line for line in result.out.splitlines()}
    assert result.status == 0 and f" {count:,} samples" in lines[signal]
    if count < 10_000:
        assert_reads_as_rosbags_does(public_data / "bags" / name)


@pytest.mark.parametrize(("storage", "compression"), FORMATS)
def test_random_damage_is_read_or_refused_but_never_crashes(bags, ros1_bags, storage, compression):
    bags = ros1_bags if storage == "ros1" else bags
    file = storage_file(bags.write(bags.arm(40), storage, compression))
    whole, random, refusals = file.read_bytes(), np.random.default_rng(0), 0
    places = np.flatnonzero(np.frombuffer(whole, np.uint8))
    for _ in range(40):
        damaged, place = bytearray(whole), random.choice(places)
        size = random.choice([1, 4, 8])
        damaged[place : place + size] = [random.bytes(size), b"\xff" * size, b""][
            random.integers(3)
        ]
        file.write_bytes(damaged[: place if random.random() < 0.2 else None])
        try:
            overview(open_recording(file))
            read_runs(file, ELBOW)
        except InputError:
            refusals += 1
    assert refusals > 5


def test_a_message_that_would_decode_to_gigabytes_is_refused(bags):
    bag = bags.write(bags.arm(1), "sqlite3")
    names = 2**21
    data = (
        b"\0\1\0\0"
        + struct.pack("<III4xI", 1, 0, 1, names)
        + b"\1\0\0\0\0\0\0\0" * names
        + bytes(12)
    )
    with contextlib.closing(sqlite3.connect(storage_file(bag))) as database, database:
        database.execute("UPDATE messages SET data = ?", [data])
    with pytest.raises(InputError, match="over the limit of 1,048,576 items"):
        read_runs(bag, ELBOW)


def test_a_definition_in_idl_is_read(bags):
    bags.define("idl_msgs/msg/Motor", "float64 current")
    bag = bags.write([("/m", 1, bags.message("idl_msgs/msg/Motor", current=2.5))], "sqlite3")
    text = (
        "module idl_msgs {\n  module msg {\n    struct Motor {\n      double current;\n};\n};\n};\n"
    )
    with contextlib.closing(sqlite3.connect(storage_file(bag))) as database, database:
        query = (
            "UPDATE message_definitions SET encoding = 'ros2idl', encoded_message_definition = ?"
        )
        database.execute(query, ["=" * 80 + "\nIDL: idl_msgs/msg/Motor\n" + text])
    assert read_runs(bag, ["/m/current"])[0].values.tolist() == [[2.5]]


def test_bombs_are_refused_under_a_memory_cap(bags, tmp_path):
    def record(opcode, content):
        return struct.pack("<BQ", opcode, len(content)) + content

    zeros = zstd.compress(bytes(2**26)) * 64  # 4 GiB
    chunk = struct.pack("<QQQII4sQ", 0, 0, 2**32, 0, 4, b"zstd", len(zeros)) + zeros
    magic = b"\x89MCAP0\r\n"
    ending = record(15, bytes(4)) + record(2, bytes(20)) + magic
    files = {
        "chunk.mcap": magic + record(6, chunk) + ending,
        "record.mcap": magic + struct.pack("<BQ", 5, 2**40) + ending,
        "file.mcap.zstd": zeros,
        "header.bag": b"#ROSBAG V2.0\n" + b"\xff" * 100,
        "line.csv": b"t," * 2**22,
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    program = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))\n"
        "from ct_adapt.cli import main\n"
        "print(*(main(['inspect', name]) for name in sys.argv[1:]))"
    )
    command = [sys.executable, "-c", program, *(str(tmp_path / name) for name in files)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.split() == ["1"] * len(files), result.stderr
    assert [" over " in line for line in result.stderr.splitlines()] == [True] * len(files)
