"""A forward model in the predictor node, with each command sent just after its state."""

import numpy as np

from ct_adapt import Network, Predictor

DT, SAMPLES = 0.1, 60


def test_the_node_predicts_and_learns_as_the_api_does(ros, tmp_path):
    names = ["state/wheel/velocity", "command/wheel/effort"]
    model = Network([[[0.9, 0.1]]], [[0.0]], inputs=names, targets=names[:1])
    model = model.replace(sample_period=DT, is_forward=True)
    model.save(tmp_path / "model.npz")
    ros.start("predictor", "forward", wait=False, model=str(tmp_path / "model.npz"))
    heard = ros.listen("forward/prediction")
    states, commands = (ros.publisher(topic, qos=400) for topic in ("state", "command"))

    predictor, x, expected = Predictor(model), 0.0, []
    for k in range(SAMPLES):
        t, u = 1000 + k * DT, 0.0 if k < 3 else np.sin(k / 3)
        states.publish(ros.joints(t, ["wheel"], velocity=[x]))
        commands.publish(ros.joints(t + (0.01 if k else 0.0), ["wheel"], effort=[u]))
        ros.wait(lambda k=k: len(heard) > k)
        expected.append(predictor.predict(k * DT, [x, u])[0])
        x = 0.9 * x + 0.05 * u
        predictor.update(k * DT, [x])
    np.testing.assert_allclose([message.position[0] for message in heard], expected, atol=1e-7)
    assert abs(expected[-1] - x) < 0.1 * abs(predictor.frozen_prediction[0] - x)
