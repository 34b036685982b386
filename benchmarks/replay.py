"""Time and memory of `ct-adapt replay` and `inspect`, beside libraries that only read the file.

    python -m benchmarks.replay [--seconds 60] [--repeats 3]
    python -m benchmarks.replay --csv

Every figure is a whole process, with warm caches. The long recordings are ten times the short ones.
With --csv, only the reading of CSV files is timed, in CPU time within this process.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

JOINTS = [f"joint_{k}" for k in range(6)]
INPUTS = [f"/joint_states/{j}/{field}" for field in ("position", "velocity") for j in JOINTS]
TARGETS = [f"/joint_states/{joint}/effort" for joint in JOINTS]
RATE = 1000

DECODE = """
import sys, pathlib, rosbags.highlevel
with rosbags.highlevel.AnyReader([pathlib.Path(sys.argv[1])]) as bag:
    for connection, _, data in bag.messages():
        bag.deserialize(data, connection.msgtype)
"""
LOADTXT = "import sys, numpy; numpy.loadtxt(sys.argv[1], delimiter=',', skiprows=1)"


def write_inputs(folder, seconds):
    """Write a 12-64-64-64-6 model, and an arm's motion as a bag, two topics and a CSV file."""
    import numpy as np
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    from ct_adapt import Network

    random, sizes = np.random.default_rng(0), [12, 64, 64, 64, 6]
    shapes = list(zip(sizes[1:], sizes, strict=False))
    weights = [random.normal(size=shape) / shape[1] ** 0.5 for shape in shapes]
    seen = random.normal(size=(1000, 12))
    for name, targets in (
        ("one", TARGETS),
        ("two", [t.replace("joint_states", "torques") for t in TARGETS]),
    ):
        network = Network(weights, [np.zeros(n) for n in sizes[1:]], "relu", INPUTS, targets)
        network.replace(training_inputs=seen).save(folder / f"{name}.npz")

    store, kind = get_typestore(Stores.LATEST), "sensor_msgs/msg/JointState"
    header, stamp = store.types["std_msgs/msg/Header"], store.types["builtin_interfaces/msg/Time"]

    def write_bag(name, topics, *columns):
        with Writer(folder / name, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            connections = [writer.add_connection(topic, kind, typestore=store) for topic in topics]
            for k, row in enumerate(zip(*columns, strict=True)):
                ns = 1_700_000_000 * 10**9 + k * 10**9 // RATE
                message = store.types[kind](header(stamp(*divmod(ns, 10**9)), ""), JOINTS, *row)
                data = store.serialize_cdr(message, kind)
                for connection in connections:
                    writer.write(connection, ns + 100_000, data)

    for length in (seconds, 10 * seconds):
        t, speeds = np.arange(length * RATE)[:, None] / RATE, np.linspace(1, 3, 6)
        position, velocity = np.sin(speeds * t), speeds * np.cos(speeds * t)
        effort = 5 * np.sin(position) + 0.3 * velocity + random.normal(0, 0.01, position.shape)
        write_bag(f"one_{length}", ["/joint_states"], position, velocity, effort)
        write_bag(f"two_{length}", ["/joint_states", "/torques"], position, velocity, effort)
        table, headings = np.hstack([t, position, velocity, effort]), ["t", *INPUTS, *TARGETS]
        np.savetxt(folder / f"{length}.csv", table, "%.6f", ",", header=",".join(headings))


def measure(arguments, repeats):
    """Return the least wall time in s of a Python process, and its peak memory in MB."""
    results = []
    for _ in range(repeats):
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        assert status == 0, command
        results.append((time.perf_counter() - start, usage.ru_maxrss / 1000))
    return min(results)


def compare_csv_readers(rows, repeats):
    """Print the least CPU time of each reader, in interleaved runs, on tables of several shapes."""
    import numpy as np

    from ct_adapt.signals.overview import overview
    from ct_adapt.signals.recording import open_recording, read_runs

    print(
        "| Table | `numpy.loadtxt` (s) | `inspect`: ratio | `read_runs`: ratio |\n"
        + "|---" * 4
        + "|"
    )
    for title, width, start, style, separator in (
        ("18 signals", 18, 0, "%.6f", ","),
        ("18 signals, epoch times", 18, 1_700_000_000, "%.6f", ","),
        ("2 signals", 2, 0, "%.6f", ","),
        ("2 signals, epoch times", 2, 1_700_000_000, "%.6f", ","),
        ("2 signals, `numpy.savetxt`'s defaults", 2, 0, "%.18e", " "),
        ("2 signals, `numpy.savetxt`'s defaults, epoch times", 2, 1_700_000_000, "%.18e", " "),
    ):
        names = [f"x{k}" for k in range(width)]
        values = np.random.default_rng(0).normal(size=(rows, width))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            table = np.column_stack([start + np.arange(rows) / RATE, values])
            np.savetxt(path, table, style, separator, header=separator.join(["t", *names]))
            readers = (
                partial(np.loadtxt, path, delimiter=separator, skiprows=1),
                lambda path=path: overview(open_recording(path)),
                partial(read_runs, path, names[:-1], labels=names[-1:]),
            )
            runs = [[cpu_time(reader) for reader in readers] for _ in range(repeats)]
        peer, *ours = np.min(runs, axis=0)
        print(f"| {title} | {peer:.3f} | " + " | ".join(f"{t / peer:.1f}" for t in ours) + " |")


def cpu_time(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="of the short recordings")
    parser.add_argument("--repeats", type=int, default=3, help="on the short recordings")
    parser.add_argument("--write-to", type=Path, help="only write the inputs, to this folder")
    parser.add_argument("--csv", action="store_true", help="only compare the readers of CSV")
    options = parser.parse_args()
    if options.csv:
        compare_csv_readers(5 * options.seconds * RATE, options.repeats)
        return
    if options.write_to:
        write_inputs(options.write_to, options.seconds)
        return
    lengths = options.seconds, 10 * options.seconds
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, since a child's peak memory starts at its parent's.
        measure(["-m", "benchmarks.replay", "--seconds", lengths[0], "--write-to", folder], 1)

        def replay(model):
            return ["-m", "ct_adapt", "replay", "--model", folder / model, "--out", folder / "out"]

        measure([*replay("one.npz"), folder / f"one_{lengths[0]}"], 1)  # fills the caches
        inspect = ["-m", "ct_adapt", "inspect"]
        decode = {"`rosbags`, decoding only": ["-c", DECODE]}
        cases = [
            ("MCAP, one topic", "one_{}", decode, "one.npz"),
            ("MCAP, labels on a second topic", "two_{}", decode, "two.npz"),
            ("CSV", "{}.csv", {"`numpy.loadtxt`": ["-c", LOADTXT]}, "one.npz"),
        ]
        columns = [f"{n} s: {what}" for n in lengths for what in ("time (s)", "ratio", "MB")]
        print("| Recording | Program | " + " | ".join(columns) + " |\n" + "|---" * 8 + "|")
        for title, pattern, peer, model in cases:
            reference = []
            for program, command in {
                **peer,
                "`inspect`": inspect,
                "`replay`": replay(model),
            }.items():
                results = [
                    measure([*command, folder / pattern.format(length)], repeats)
                    for length, repeats in zip(lengths, (options.repeats, 1), strict=True)
                ]
                reference = reference or results
                cells = [
                    f"{seconds:.2f} | {seconds / peers:.2f} | {memory:.0f}"
                    for (seconds, memory), (peers, _) in zip(results, reference, strict=True)
                ]
                print(f"| {title} | {program} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
