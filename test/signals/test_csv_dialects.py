"""CSV files as other programs and people save them give the same numbers as a clean one."""

import numpy as np
import pytest

from ct_adapt import InputError
from ct_adapt.signals.batches import one_by_one
from ct_adapt.signals.overview import overview
from ct_adapt.signals.recording import open_recording, read_runs
from ct_adapt.signals.table import read_numbers

NAMES = [
    "/joint_states/elbow/position",
    "/joint_states/elbow/velocity",
    "/joint_states/wrist/effort",
]
EPOCH = 1_700_000_000
ROWS = np.random.default_rng(0).normal(size=(250, 3)).round(4).tolist()
TIMES = [f"{k // 100}.{k % 100:02d}" for k in range(len(ROWS))]
PAIRS = [f"{100 + k // 100},{k % 100 * 10**7}" for k in range(len(ROWS))]
BURSTS = [f"{EPOCH + k // 5 / 20 + k % 5 / 1e5:.6f}" for k in range(len(ROWS))]


def received(times, stamps):
    return [f"{time},{stamp}" for time, stamp in zip(times, stamps, strict=True)]


def table(headings, rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in [headings, *rows])


def with_times(heading, times):
    return table([heading, *NAMES], [[t, *row] for t, row in zip(times, ROWS, strict=True)])


def plotjuggler():
    """Another topic's samples lie between ours, with empty cells under our columns."""
    rows = []
    for k, row in enumerate(ROWS):
        stamp = f"{EPOCH + k // 100}.{k % 100:02d}"
        rows += [
            [f"{stamp}{k % 7}000", "", f"{stamp}0000", *row],
            [f"{stamp}9", 1.5, "", "", "", ""],
        ]
    return table(["__time", "/battery/voltage", "/joint_states/header/stamp", *NAMES], rows)


def rostopic():
    """The joints change places halfway."""
    fields = [f"{name}{k}" for name in ("name", "position", "velocity", "effort") for k in (0, 1)]
    rows = []
    for k, (position, velocity, effort) in enumerate(ROWS):
        stamp = EPOCH * 10**9 + k * 10**7
        pairs = [("elbow", "wrist"), (position, 0), (velocity, 0), (0, effort)]
        cells = [cell for pair in pairs for cell in pair[:: 1 if k < 120 else -1]]
        rows.append([stamp + 1000 * (k % 7), k, stamp, "", *cells])
    header = ["header.seq", "header.stamp", "header.frame_id"]
    return table(["%time", *(f"field.{name}" for name in header + fields)], rows)


CLEAN = with_times("t", TIMES)
DIALECTS = {
    "PlotJuggler": plotjuggler(),
    "PlotJuggler with no stamps": with_times("__time", [f"{EPOCH + float(t):.6f}" for t in TIMES]),
    "rostopic": rostopic(),
    "German spreadsheet": "\ufeff"
    + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "quoted decimal commas": '"'
    + CLEAN.replace(",", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
    "quoted cells": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "title and empty rows": "Arm test, 3 May\n,,,\n" + CLEAN.replace("\n1.", "\n\n,,,\n1."),
    "long comment": "# a setting: 1, 2\n\n" * 300 + CLEAN,
    "capitals": CLEAN.upper(),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "no last line end": CLEAN.rstrip(),
    "total row": CLEAN + "Total,1,2,3\n",
    "numpy.savetxt": "# " + with_times("t", [f"{float(t):.18e}" for t in TIMES]),
    "numpy.savetxt with spaces": "# " + CLEAN.replace(",", " "),
    "numpy.savetxt with commas in the header only": "# "
    + CLEAN.replace(",", " ").replace(" ", ", ", 3),
    "numpy.savetxt with spaces in the header only": "# " + CLEAN.replace(",", " ", 3),
    "TUM": "# time is in seconds, on the clock of the robot\n# " + CLEAN.replace(",", " "),
    "a unit between spaces": with_times("Time (s)", TIMES).replace(",", " "),
    "a time that only mentions itself": with_times("mocap time", TIMES),
    "ArduPilot": with_times("TimeUS", range(0, 2_500_000, 10_000)),
    "MATLAB": with_times("Time", [f"{float(t):g} sec" for t in TIMES]),
    "pandas timedelta": with_times("time", [f"0 days 00:00:0{t}" for t in TIMES]),
    "seconds and nanoseconds": with_times("sec,nanosec", PAIRS),
    "bagpy": with_times("Time,header.stamp.secs,header.stamp.nsecs", received(BURSTS, PAIRS)),
    "rosbag_to_csv": with_times(
        "time,.header.stamp.secs,.header.stamp.nsecs",
        received(["2024/05/01/12:00:00.5"] * 250, PAIRS),
    ),
    "bag2csv": with_times(
        "rosbagTimestamp,stamp,secs,nsecs", received([f"{EPOCH}000000000,"] * 250, PAIRS)
    ),
    "PlotJuggler with PX4's stamps": with_times(
        "__time,/joint_states/timestamp", received(BURSTS, range(10**7, 12_500_000, 10**4))
    ),
    "milliseconds": with_times("Time (ms)", range(0, 2500, 10)),
    "a note of two lines": CLEAN.replace("\n", ",note\n", 1).replace("\n1.00", ',"a,\nb"\n1.00'),
    "Arduino": with_times("millis", range(0, 2500, 10)),
    "MAVLink": with_times("time_usec", range(0, 2_500_000, 10_000)),
    "epoch nanoseconds": with_times("timestamp", [EPOCH * 10**9 + k * 10**7 for k in range(250)]),
    "dates": with_times("time", [f"2024-05-01T12:00:0{t}Z" for t in TIMES]),
}


@pytest.mark.parametrize("dialect", ["clean", *DIALECTS])
def test_a_dialect_gives_the_same_samples(file, dialect):
    (run,) = read_runs(file(DIALECTS.get(dialect, CLEAN)), NAMES[:2], labels=NAMES[2:])
    assert run.values.tolist() == ROWS
    assert run.t.tolist() == list(map(float, TIMES))


@pytest.mark.parametrize("dialect", ["PlotJuggler", "rostopic", "German spreadsheet"])
def test_a_dialect_gives_the_same_predictions(file, model, replay, dialect):
    saved = model(NAMES[:2], NAMES[2:])
    expected = replay(file(CLEAN), saved).predicted
    np.testing.assert_array_equal(replay(file(DIALECTS[dialect]), saved).predicted, expected)


def test_an_export_of_three_topics_gives_the_samples_of_its_bag(public_data, file):
    """The commands have no header, and the recorder's clock is coarser than the stamps."""
    bag = public_data / "bags" / "turtlebot3.bag"
    names = ["/odom/twist/twist/angular/z", "/cmd_vel/angular/z", "/imu/angular_velocity/z"]
    headings, rows = ["__time", "/odom/header/stamp", "/imu/header/stamp", *names], []
    for each in open_recording(bag).readings(names):
        (name,), (value,) = each.signals, each.values
        times = {"__time": each.received_ns, f"/{name.split('/')[1]}/header/stamp": each.stamp_ns}
        cells = {key: f"{ns // 10**9}.{ns % 10**9:09d}" for key, ns in times.items()} | {
            name: value
        }
        rows.append([cells.get(heading, "") for heading in headings])
    export = file(table(headings, rows))
    (expected,), (found,) = (read_runs(path, names[:2], labels=names[2:]) for path in (bag, export))
    assert len(found.t) == 2741
    np.testing.assert_array_equal(np.column_stack(found), np.column_stack(expected))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.partition("\n")[2], "has no header"),
        ("1700000000,10000000,base,0.1,0.2,0.3\n" * 5, "has no header"),
        ("a,b\n1,2\n3,4\n", "no time column"),
        ("step,a\n1,2\n2,1\n", "no time column: name it with --time step,"),
        ("gps time,cpu time,a\n0,1,2\n0.1,1.1,1\n", "--time 'gps time' or --time 'cpu time'"),
        ("timestamp,a\n5000,1\n5001,2\n", "--time timestamp:ms for 1000 Hz"),
        ("tick,a\n5000.1,1\n5010.2,2\n", "--time tick:ms for 99.01 Hz"),
        ("t,a\n1700000000000,1\n1700010000000,2\n", "--time t:ns for 100 Hz"),
        (with_times("Time,timestamp", received(BURSTS, TIMES)), "--time timestamp or --time Time"),
        ("# t left wheel a\n0 1 2\n0.1 1 2\n", "the header has 4 words, and the rows have 3"),
        ("t,secs,nsecs,a\n0,1700000000000,0,1\n", "under secs is too large for its unit"),
        ("", "is empty"),
        ("t,a\n", "no rows"),
        ("t,a\n02/01/2024 12:00:00,1\n", "'02/01/2024 12:00:00' is neither a number nor like"),
        ('t,a,note\n0,1,"5 inch\n1,2,\n2,3,\n', "line 2: a quotation mark is left open"),
        ('t,a,note\n0,1,"5 inch\n1,2,\n2,3,"6 inch\n', "line 2: a quotation mark is left open"),
        ("t,b,t,a\n0,1,0,1\n1,1,2,1\n", "line 3: the columns named 't' differ"),
        ("t,a\n0,1\n0.1,oops\n", "line 3: 'oops' in column a is not a number"),
        ("t,a\n0,1\n0.1,2,3\n", "line 3: it has 3 cells"),
        ("t,a,a\n0,1,2\n", "2 columns named 'a'"),
        ("t_s;a\n0;1,234\n1;2\n", "may or may not mean thousands"),
        ("t,a\n" + "1.7E+18,1\n" * 5, "rounded"),
        ("t,a\n0,1\n10000,1\n20000,1\n", "no unit. Give --time t:us for 100 Hz"),
        (table("ta", [[(9 - k) / 10, 1] for k in range(9)]), "sort it oldest first"),
        (table("ta", [[EPOCH + k // 7, k] for k in range(30)]), "spreadsheet has rounded t"),
        ("t,a\n0,nan\n0.1,inf\n", r"no usable sample; dropped: NaN or infinity \(2\)"),
        ("t,a,b\n0,,1\n0.1,,1\n", "holds no value of 'a'"),
        ("t,aa,bcd\n0,1,1\n", "did you mean 'aa'"),
        ("t,a\n0,1\n".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_read_as_meant_is_refused_with_the_cause(file, text, cause):
    with pytest.raises(InputError, match=cause):
        read_runs(file(text), ["a"])


@pytest.mark.parametrize("ending", ["2.50,0.1", "\0" * 100])
def test_a_file_cut_short_is_read_up_to_the_cut(file, ending):
    notices = []
    (run,) = read_runs(file(CLEAN + ending), NAMES, notices=notices)
    assert run.values.tolist() == ROWS
    assert "cut short" in notices[0]


def test_a_row_with_no_time_is_counted(file):
    notices = []
    (run,) = read_runs(file("t_s,a\n#N/A,1\n1,2\n,3\n2,4\n"), ["a"], notices=notices)
    assert run.values.tolist() == [[2], [4]]
    assert notices[0].endswith("left out: 2, from line 2")


@pytest.mark.parametrize(
    ("heading", "times", "option"),
    [
        ("timestamp", range(5000, 7500, 10), "timestamp:ms"),
        ("t,Tick", received([7] * 250, range(0, 2_500_000, 10_000)), "tick:us"),
        ("time_ms", TIMES, "time_ms:s"),
        ("Time,timestamp", received(BURSTS, TIMES), "timestamp"),
        ("t,header.stamp.secs,header.stamp.nsecs", received(TIMES, ["5,5"] * 250), "received"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_option_chooses_the_time_and_its_unit(file, listed, heading, times, option):
    path = file(with_times(heading, times))
    assert listed(path, "--time", option)[NAMES[0]][:2] == (250, 100)
    assert read_runs(path, NAMES, time=option)[0].t.tolist() == list(map(float, TIMES))


@pytest.mark.parametrize("option", ["tt", "t:fortnights"])
def test_a_misspelt_option_is_refused(file, option):
    with pytest.raises(InputError, match=f"has no column or field '{option}'"):
        open_recording(file(CLEAN), option)


@pytest.mark.parametrize("start", [0, 999_999, EPOCH, 9_999_990])
def test_blocks_of_any_length_give_exact_times_and_values(file, monkeypatch, start):
    """NumPy reads most blocks. A comment, a note of two lines and a long time send some by rows."""
    monkeypatch.setattr("ct_adapt.signals.table._BLOCK_CHARACTERS", 1500)
    random = np.random.default_rng(start)
    times_ns = (start * 10**9 + np.cumsum(random.integers(1, 10**8, 900))).tolist()
    values = random.normal(size=900).tolist()
    notes = random.choice(["", "fine", '"two,\nlines"', "\n# rest"], 900, p=[0.5, 0.48, 0.01, 0.01])
    cells = [f"{ns // 10**9}.{ns % 10**9:09d}".rstrip("0") for ns in times_ns]
    cells[500] += "0" * 40
    text = table(["t", "a", "note"], zip(cells, values, notes, strict=True))
    items = list(open_recording(file(text)).read(["a"]))
    found = [(each.stamp_ns, *each.values) for each in one_by_one(items)]
    assert found == list(zip(times_ns, values, strict=True))
    assert 50 < len(items) < 600


def test_time_that_restarts_is_several_runs(file):
    runs = read_runs(file(CLEAN * 3), NAMES)
    assert [run.values.tolist() for run in runs] == [ROWS] * 3


@pytest.mark.parametrize("name", ["crazypad_normal", "husky_snow", "husky_ice"])
def test_the_public_recordings_are_read_as_numpy_reads_them(public_data, name):
    path = public_data / "recordings" / f"{name}.csv"
    expected = np.loadtxt(path, delimiter=",", skiprows=1)
    runs = read_runs(path, open_recording(path).signals())
    np.testing.assert_array_equal(np.vstack([run.values for run in runs]), expected[:, 1:])
    assert len(runs) == len(np.unique(expected[:, 1]))


def test_inspect_lists_the_signals_beside_late_text_and_repeated_headings(file, command):
    rows = [[k / 100, k, 0, 0, "E12" if k == 5 else 3, "auto" * (k > 250)] for k in range(300)]
    result = command("inspect", file(table(["t", "a", "x", "x", "code", "mode"], rows)))
    lines = {line.split()[0]: line for line in result.out.splitlines()}
    assert lines["a"].endswith("0 to 299") and lines["code"].endswith("3 to 3  (1 not finite)")
    assert "x" not in lines and "2 columns named 'x'" in result.err


def test_inspect_prints_one_line_for_each_signal(file, command):
    result = command("inspect", file("t,a,note,b\x1b\n0,1,x,\n0.5,nan,y,\n1,-3,z,7\n"))
    assert [line.split() for line in result.out.splitlines()] == [
        ["a", "3", "samples", "2", "Hz", "-3", "to", "1", "(1", "not", "finite)"],
        [r"'b\x1b'", "1", "samples", "7", "to", "7"],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,3\n4,5,6\n",
        "x0;x1;w\n1,5;2;3\n\n4;5;6",
        ",0,1,2\n0,1.5,2,3\n1,4,5,6\n",
        "# note\n1.5 2 3\n4 5 6\n",
    ],
)
def test_bare_rows_of_numbers_are_read_with_or_without_a_header(file, text):
    assert read_numbers(file(text)).tolist() == [[1.5, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_random_edits_are_read_or_refused_but_never_crash(file, dialect):
    random = np.random.default_rng(0)
    pieces = [
        *',;"\n\r\t .-e#%:/0²٣',
        "",
        "1e999",
        "9" * 5000,
        "nan",
        "\0",
        "time",
        "1_0",
        "1e9999999",
    ]
    lines = DIALECTS[dialect].splitlines(keepends=True)
    whole, read = "".join(lines[590:625] if dialect == "long comment" else lines[:25]), 0
    for _ in range(20):
        text = whole
        for _ in range(random.integers(1, 4)):
            place = random.integers(len(text))
            piece = pieces[random.integers(len(pieces))]
            text = text[:place] + piece + text[place + random.integers(9) :]
        for attempt in (
            lambda p: read_runs(p, NAMES),
            lambda p: overview(open_recording(p)),
            read_numbers,
        ):
            try:
                attempt(file(text))
                read += 1
            except InputError:
                pass
    assert read
