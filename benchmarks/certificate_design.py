"""Design to limits beside a cvxpy oracle, with the state measured and from fitted outputs."""

import numpy as np

from benchmarks.markdown import print_table
from rigs.certificates import outputs, promises, states

RECORDINGS = 5


def rows():
    for measured, rig in (("state", promises), ("outputs", outputs)):
        for name, plant in states.PLANTS.items():
            subject = plant if rig is promises else name
            found = [rig.designed(np.random.default_rng(i), subject) for i in range(RECORDINGS)]
            (used, seconds), (least, theirs) = np.transpose(found), rig.oracle(subject)
            ratios, ours = used / least, np.median(seconds)
            cells = (f"{np.median(ratios):.3f}", f"{ratios.max():.3f}", f"{ours:.2g}")
            yield name, measured, float(least), *cells, f"{theirs:.2g} ({theirs / ours:.0f}×)"


if __name__ == "__main__":
    import cvxpy  # noqa: F401  (so that its import is not timed)

    print_table(
        ["Plant", "Measured", "Oracle", "Ours / oracle", "Worst", "CPU (s)", "Oracle's CPU (s)"],
        rows(),
    )
