"""After `ct-adapt compile`, the nodes of a shipped scenario compile nothing."""

import os
import subprocess
import sys

import pytest


def cache_log(*arguments):
    words = [sys.executable, "-m", "ct_adapt", *arguments]
    environment = {**os.environ, "NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    return subprocess.check_output(words, env=environment, stderr=subprocess.STDOUT, text=True)


@pytest.mark.slow
def test_the_nodes_find_their_kernels_compiled(tmp_path):
    pytest.importorskip("rclpy")
    assert "servos: ready" in cache_log("compile")
    log = cache_log("run", "lti", "--duration", "1", "--out", str(tmp_path / "run"))
    assert "data loaded" in log
    assert [line for line in log.splitlines() if "data saved" in line] == []
