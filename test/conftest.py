import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

# Nothing that a test starts may reach a robot.
os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", GZ_IP="127.0.0.1")
# Tests run in parallel processes, where thread pools only fight each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def public_data():
    """The folder that holds the public `recordings/` and `bags/`."""
    folder = Path(os.environ.get("CT_ADAPT_DATA", ROOT.parent / "shared"))
    if not ((folder / "recordings").is_dir() and (folder / "bags").is_dir()):
        pytest.skip("the public recordings and bags are absent: set CT_ADAPT_DATA")
    return folder
