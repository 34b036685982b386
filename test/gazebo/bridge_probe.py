"""Runs a world as it is shipped, under Gazebo's Python, and prints what its topics carry.

Arguments: the folder of gazebo_worker.py, the SDF file, and the joint state's and efforts' topics.
"""

import json
import os
import sys
import time
from importlib import import_module

sys.path.append(sys.argv[1])
sim = import_module("gazebo_worker").import_gazebo()
transport, messages = {
    "gz.sim": ("gz.transport", "gz.msgs"),
    "gz.sim9": ("gz.transport14", "gz.msgs11"),
    "gz.sim8": ("gz.transport13", "gz.msgs10"),
}[sim.__name__]
Model = import_module(f"{messages}.model_pb2").Model
Double = import_module(f"{messages}.double_pb2").Double

fixture = sim.TestFixture(sys.argv[2])
fixture.finalize()
node, states = import_module(transport).Node(), []
fixture.server().run(True, 10, False)
types = {}
for topic in node.topic_list():
    types[topic] = [publisher.msg_type_name for publisher in node.topic_info(topic)[0]]

node.subscribe(Model, sys.argv[3], states.append)
publishers = [node.advertise(topic, Double) for topic in sys.argv[4:]]
listened_to = [publisher.has_connections() for publisher in publishers]
for _ in range(10):
    for publisher in publishers:
        publisher.publish(Double(data=1.0))
    time.sleep(0.01)
    fixture.server().run(True, 10, False)
positions = {joint.name: joint.axis1.position for joint in states[-1].joint}
print(json.dumps({"types": types, "listened_to": listened_to, "positions": positions}), flush=True)
os._exit(0)
