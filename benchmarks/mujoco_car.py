"""A small car in MuJoCo, with four wheels that slip by its contact model."""

import math

import mujoco
import numpy as np

_WHEEL = """<body pos="{x} {y} 0">{steer}<joint name="{name}" axis="0 1 0" armature="2e-4"/>
  <geom type="sphere" size=".05" mass=".1"/></body>"""
_STEER = '<joint name="steer_{}" axis="0 0 1" armature="2e-3" damping=".1"/>'
_MODEL = """<mujoco><option timestep=".0025" integrator="implicitfast" cone="elliptic"/>
  <worldbody><geom type="plane" size="0 0 1"/>
    <body pos="0 0 .05"><freejoint/>
      <geom type="box" size=".2 .08 .015" mass="2.6" contype="0" conaffinity="0"/>{wheels}</body>
  </worldbody><actuator>{motors}
    <position joint="steer_0" kp="3"/><position joint="steer_1" kp="3"/></actuator></mujoco>"""
_PLACES = [(0.16, 0.11), (0.16, -0.11), (-0.16, 0.11), (-0.16, -0.11)]
_DRY_FRICTION = 0.3


class MujocoCar:
    """Has the interface of `rigs.car.Car`, and a delay of one sample."""

    def __init__(self, grip=1.0, seed=0):
        wheels = "".join(
            _WHEEL.format(x=x, y=y, name=f"wheel_{i}", steer=_STEER.format(i) if x > 0 else "")
            for i, (x, y) in enumerate(_PLACES)
        )
        motors = "".join(f'<velocity joint="wheel_{i}" kv=".002"/>' for i in range(4))
        self._model = mujoco.MjModel.from_xml_string(_MODEL.format(wheels=wheels, motors=motors))
        self._data, self._sent = mujoco.MjData(self._model), np.zeros(2)
        self.grip, self._random = grip, np.random.default_rng(seed)

    @property
    def pose(self):
        x, y, _, w, _, _, z = self._data.qpos[:7]
        return np.array([x, y, 2 * math.atan2(z, w)])

    def step(self, command):
        (throttle, steering), self._sent = self._sent, np.clip(command, -1, 1)
        self._model.geom_friction[:, 0] = _DRY_FRICTION * self.grip
        self._data.ctrl[:] = [60 * throttle] * 4 + [0.4 * steering] * 2
        mujoco.mj_step(self._model, self._data, 20)
        heading, velocity = self.pose[2], self._data.qvel
        speed = velocity[0] * math.cos(heading) + velocity[1] * math.sin(heading)
        return self._random.normal((speed, velocity[5]), (0.01, 0.02))
