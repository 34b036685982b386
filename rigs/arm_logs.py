"""Logs of an arm in MuJoCo, with the faults of real ones. Nothing here uses ct_adapt.

The arm differs from its URDF, has geared friction, and follows its motions under PID control.
"""

import xml.etree.ElementTree as ET
from dataclasses import dataclass

import numpy as np

_STEP = 0.002  # s
_BANDWIDTH = 40.0  # rad/s, of the drives


@dataclass(frozen=True)
class Faults:
    """How the arm differs from its URDF, and its log from the truth."""

    period: float = 0.01  # s, a multiple of 2 ms
    mass_error: float = 0.1  # each link's mass and inertia are off by up to this share
    centre_error: float = 0.01  # m, of each link's centre of mass
    friction: float = 0.04  # dry, as a share of the effort limit; there is more under load
    currents: bool = True  # efforts are logged with an unknown factor, sign and offset
    coupled_wrist: bool = False  # the last motor also turns with the joint before it
    effort_noise: float = 0.04  # share of the dry friction, and as much again of ripple
    speed_noise: float = 0.002  # rad/s
    speed_lag: float = 0.0  # s, of a low-pass filter on the logged velocities
    zero_error: float = 0.005  # rad, between each encoder's zero and the URDF's
    jitter: float = 0.0  # periods by which a stamp may be late
    lost: float = 0.0  # share of the samples


def arm_log(urdf, seed, duration, payload=0.0, faults=Faults(), joints=6, motion="moves"):
    """Return stamps (k,), [positions, velocities] (k, 2n) and efforts (k, n).

    urdf: its text. All but the first `joints` movable joints are locked.
    seed: of the motion and the noise. The arm is the same for every seed.
    payload: in kg, or a function of time that gives it.
    motion: "moves" between poses, with pauses, or "sines".
    """
    import mujoco

    build, random = np.random.default_rng(7), np.random.default_rng(seed)
    model, limits = _model(urdf, joints, faults, build)
    data = mujoco.MjData(model)
    dry = faults.friction * limits * build.uniform(0.7, 1.3, joints)
    t = np.arange(round(duration / _STEP)) * _STEP
    goal, speed, acceleration = _motion(random, t, model.jnt_range, motion)
    data.qpos, data.qvel = goal[0], speed[0]
    model.dof_damping, model.dof_armature = 0.7 * dry, 0.004 * limits
    tool, integral, push = model.body("carried"), np.zeros(joints), np.zeros(joints)
    rows, held = np.empty((len(t), 3, joints)), None
    for k, now in enumerate(t):
        mass = payload(now) if callable(payload) else payload
        if mass != held:
            held, tool.mass, tool.inertia = mass, mass + 1e-6, (mass + 1e-6) * 0.003
            mujoco.mj_setConst(model, mujoco.MjData(model))
        mujoco.mj_step1(model, data)
        error, v = goal[k] - data.qpos, data.qvel
        integral += _STEP * error
        wanted = acceleration[k] + 3 * _BANDWIDTH * (speed[k] - v)
        wanted += 3 * _BANDWIDTH**2 * error + _BANDWIDTH**3 * integral
        mujoco.mj_mulM(model, data, push, wanted)
        effort = data.qfrc_applied[:] = push + data.qfrc_bias
        model.dof_frictionloss = dry * (1 + 0.4 * np.exp(-np.abs(v) / 0.08)) + 0.08 * np.abs(effort)
        rows[k] = data.qpos, v, effort
        mujoco.mj_step2(model, data)
    return _logged(t, *rows.transpose(1, 0, 2), dry, limits, faults, build, random)


def _model(urdf, joints, faults, build):
    """Return MuJoCo's model, with a body to carry, and the joints' effort limits."""
    import mujoco

    robot = ET.fromstring(urdf)
    for link in robot.findall("link"):
        for shape in link.findall("visual") + link.findall("collision"):
            link.remove(shape)
    movable = [joint for joint in robot.findall("joint") if joint.get("type") != "fixed"]
    for joint in movable[joints:]:
        joint.set("type", "fixed")
        for mimic in joint.findall("mimic"):
            joint.remove(mimic)
    spec = mujoco.MjSpec.from_string(ET.tostring(robot, encoding="unicode"))
    spec.compiler.fusestatic, spec.compiler.balanceinertia = False, True
    last = spec.body(movable[joints - 1].find("child").get("link"))
    place = 0.1 * np.array(spec.joint(movable[joints - 1].get("name")).axis) + 0.015
    last.add_body(name="carried", pos=place, mass=1e-6, inertia=[1e-9] * 3, explicitinertial=True)
    model = spec.compile()
    model.opt.timestep, model.opt.integrator = _STEP, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    model.jnt_actfrclimited[:] = model.jnt_limited[:] = 0
    model.dof_solimp[:, :2] = 0.99  # so that a joint sticks, and does not creep
    scale = 1 + faults.mass_error * build.uniform(-1, 1, model.nbody)
    model.body_mass *= scale
    model.body_inertia *= scale[:, None]
    model.body_ipos[:-1] += faults.centre_error * build.uniform(-1, 1, (model.nbody - 1, 3))
    model.body_sameframe[:] = 0
    return model, np.array([float(j.find("limit").get("effort")) for j in movable[:joints]])


def _motion(random, t, ranges, kind):
    """Return positions, velocities and accelerations (k, n) within the joints' ranges."""
    middle, reach = ranges.mean(axis=1), 0.4 * np.ptp(ranges, axis=1)
    reach = np.where(reach > 0, np.minimum(reach, 1.2), 1.2)
    if kind == "sines":
        rates = 2 * np.pi * random.uniform(0.03, 0.35, (5, 1, len(middle)))
        q = np.sin(rates * t[:, None] + random.uniform(0, 2 * np.pi, rates.shape)).sum(axis=0) / 3
    else:
        poses = random.uniform(-1, 1, (int(t[-1] / 2.5) + 2, len(middle)))
        move, s = (t // 2.5).astype(int), np.minimum(t % 2.5 / 2, 1)[:, None]
        q = poses[move] + (poses[move + 1] - poses[move]) * s**3 * (10 - 15 * s + 6 * s**2)
    q = middle + reach * q
    v = np.gradient(q, _STEP, axis=0)
    return q, v, np.gradient(v, _STEP, axis=0)


def _logged(t, q, v, effort, dry, limits, faults, build, random):
    from scipy.signal import lfilter

    joints = q.shape[1]
    if faults.speed_lag:
        kept = np.exp(-_STEP / faults.speed_lag)
        v = v[0] + lfilter([1 - kept], [1, -kept], v - v[0], axis=0)
    ripple = np.sin(101 * q) + 0.6 * np.sin(202 * q + 1)
    effort = effort + faults.effort_noise * dry * (ripple + random.standard_normal(q.shape))
    if faults.coupled_wrist:
        effort[:, -2] += effort[:, -1]
    if faults.currents:
        constants = limits**0.5 * build.uniform(0.7, 1.3, joints) * build.choice([-1, 1, 1], joints)
        effort = (effort + dry * build.uniform(-0.5, 0.5, joints)) / constants
    q = np.round((q + faults.zero_error * build.uniform(-1, 1, joints)) / 1.2e-5) * 1.2e-5
    v = v + faults.speed_noise * random.standard_normal(v.shape)
    rows = np.arange(0, len(t), round(faults.period / _STEP))
    rows = rows[random.random(len(rows)) >= faults.lost]
    stamps = t[rows] + faults.jitter * faults.period * random.random(len(rows))
    return stamps, np.hstack([q, v])[rows], effort[rows]
