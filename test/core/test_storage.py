import io
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from ct_adapt import InputError
from ct_adapt.storage import load_archive, read_yaml, refuse_overwrite, save_archive

ARRAYS = {"weights": np.arange(12.0).reshape(3, 4).T, "count": np.array(3)}


@pytest.fixture
def archive(tmp_path):
    save_archive(tmp_path / "a.npz", "model", 1, {"names": ("é", "b")}, ARRAYS)
    return tmp_path / "a.npz"


def test_an_archive_comes_back_whole(archive):
    metadata, arrays = load_archive(archive, "model", 1)
    assert metadata["names"] == ["é", "b"]
    np.testing.assert_equal(arrays, ARRAYS)


def test_another_kind_a_newer_format_and_an_edit_are_refused(archive):
    with pytest.raises(InputError, match="holds a model, not a posterior"):
        load_archive(archive, "posterior", 1)
    with pytest.raises(InputError, match="upgrade"):
        load_archive(archive, "model", 0)
    np.savez(archive, **{**np.load(archive), "count": np.array(4)})
    with pytest.raises(InputError, match="edited or damaged"):
        load_archive(archive, "model", 1)


def test_damage_anywhere_is_refused_or_harmless(archive):
    whole, random = archive.read_bytes(), np.random.default_rng(0)
    refused = 0
    for trial in range(600):
        damaged = bytearray(whole[: random.integers(len(whole))] if trial % 6 == 0 else whole)
        for place in random.integers(len(damaged), size=3) if damaged else ():
            damaged[place] = random.integers(256)
        archive.write_bytes(damaged)
        try:
            np.testing.assert_equal(load_archive(archive, "model", 1)[1], ARRAYS)
        except InputError:
            refused += 1
    assert refused > 500


def test_a_pickle_is_not_run(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    np.savez(tmp_path / "a.npz", metadata=np.array([MakesAFile()]))
    with pytest.raises(InputError, match="not a ct_adapt model"):
        load_archive(tmp_path / "a.npz", "model", 1)
    assert not (tmp_path / "ran").exists()


def test_an_array_that_only_claims_to_be_huge_is_refused(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as file:
        file.writestr("weights.npy", header.getvalue())
    with pytest.raises(InputError, match="size that it declares"):
        load_archive(tmp_path / "a.npz", "model", 1)


@pytest.mark.parametrize("on_full_disk", ["SIG_IGN", "SIG_DFL"])  # an error, or sudden death
def test_a_failed_save_leaves_the_previous_file_whole(archive, on_full_disk):
    program = f"""
import resource, signal, numpy
from ct_adapt.storage import save_archive
signal.signal(signal.SIGXFSZ, signal.{on_full_disk})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
save_archive({str(archive)!r}, "model", 1, {{}}, {{"weights": numpy.zeros(10000)}})
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == -25 or "File too large" in result.stderr
    np.testing.assert_equal(load_archive(archive, "model", 1)[1], ARRAYS)


def test_an_output_may_not_be_an_input_under_any_name(archive, tmp_path):
    (tmp_path / "link.npz").symlink_to(archive)
    for output, source in [("link.npz", archive), ("x/../a.npz", archive), ("new/b", tmp_path)]:
        with pytest.raises(InputError, match="would write over"):
            refuse_overwrite([tmp_path / output], [source])
    refuse_overwrite([tmp_path / "b.npz"], [archive])


ALIASES = "".join(f"a{i}: &a{i} [{f'*a{i - 1},' * 9 if i else 1}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\na: 2", "'a' is given twice"),
        ("a: [1", "not valid YAML"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("", "name: value"),
        (ALIASES, "over the limit"),
        ("a: &a [*a]", "over the limit"),
    ],
)
def test_bad_yaml_names_its_cause(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_yaml(tmp_path / "a.yaml", "scenario")
