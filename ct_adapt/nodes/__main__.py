"""`python -m ct_adapt.nodes KIND [--ros-args ...]` runs one node."""

import sys

from ct_adapt.nodes.main import run_node

sys.exit(run_node(sys.argv[1], sys.argv[1:]))
