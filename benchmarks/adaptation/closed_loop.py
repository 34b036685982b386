"""The closed loop's learner with lost samples, and at a standstill."""

import numpy as np

from benchmarks.adaptation.cases import print_table
from rigs.adaptation.pendulum import SEEDS, standstill, tracking_rmse

LOSSES = {
    "None": {},
    "10% of the states": {"lost_states": 0.1},
    "30% of the states": {"lost_states": 0.3},
    "10% of the learner's samples": {"lost_samples": 0.1},
    "30% of the learner's samples": {"lost_samples": 0.3},
}
SENSORS = {
    "Noise of 1 mrad": {},
    "Noise of 12 mrad": {"noise": 12.0},
    "4,096 counts": {"counts": 4096},
    "1,024 counts": {"counts": 1024},
    "1,024 counts, no friction": {"counts": 1024, "friction": 0.0},
}

if __name__ == "__main__":
    rows = [
        [name, 1e3 * np.mean([tracking_rmse(seed, **settings) for seed in SEEDS])]
        for name, settings in LOSSES.items()
    ]
    print_table(["Lost", "RMSE, mrad"], rows)
    rows = []
    for name, settings in SENSORS.items():
        runs = [standstill(seed, 200, **settings) for seed in SEEDS]
        errors = [(before.rmse, after.rmse, loaded.offset) for before, _, after, loaded in runs]
        drift = round(max(still.drift for _, still, _, _ in runs), 3)
        rows.append([name, drift, *(1e3 * np.mean(errors, axis=0))])
    print_table(["Sensor", "Drift", "RMSE before", "RMSE after", "Offset under a load"], rows)
