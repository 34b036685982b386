"""The predictor as a process, on a model that was trained with a URDF."""

import signal
from pathlib import Path

import numpy as np
import pytest

from ct_adapt import Network, Predictor
from rigs.adaptation.runs import Run
from rigs.adaptation.swing import swing

MODEL = Path(__file__).parents[1] / "adaptation" / "arm_v2.npz"


def test_it_agrees_with_the_api_and_saves_the_payload(ros, tmp_path):
    (t, x, y), model, path = swing(1.5, 300), Network.load(MODEL), tmp_path / "adapted.npz"
    process = ros.start("predictor", model=str(MODEL), save_path=str(path))
    outputs, state = ros.listen("predictor/prediction"), ros.publisher("state", qos=400)
    for k, stamp in enumerate(t + 1000):
        state.publish(ros.joints(stamp, ["j"], position=x[k, :1], velocity=x[k, 1:], effort=y[k]))
        ros.spin(0.002)
    ros.wait(lambda: len(outputs) == len(t))
    assert process.stop(signal.SIGTERM) == 0

    predictor = Predictor(model)
    expected = Run(model, t, x, y, y).replay(predictor, 0).predicted
    np.testing.assert_allclose([message.position for message in outputs], expected, atol=1e-6)
    saved = Network.load(path)
    assert saved.came_from(model)
    mass = predictor.adapted_network().physics.payload_mass
    assert saved.physics.payload_mass == pytest.approx(mass, abs=1e-3)
