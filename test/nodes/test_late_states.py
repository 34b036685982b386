import signal

from ct_adapt.scenarios.paths import config_folder


def test_a_state_that_was_long_on_the_way_is_not_answered(ros):
    posterior, states = str(config_folder() / "lti.npz"), ["s/x/position", "s/v/position"]
    node = ros.start("controller", posterior=posterior, states=states, state_timeout=0.5)
    intended, state = ros.listen("controller/intended_command"), ros.publisher("s")

    def send(t):
        state.publish(ros.joints(t, ["x", "v"], position=[0.1, 0]))

    send(1.0)
    ros.wait(lambda: intended)
    node.send_signal(signal.SIGSTOP)
    ros.spin(0.05)
    send(1.1)
    ros.spin(1.0)
    node.send_signal(signal.SIGCONT)
    send(1.2)
    ros.status("controller", "dropped: too long on the way=1;")
    assert 1.1 not in map(ros.seconds, intended)
