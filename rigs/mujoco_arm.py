"""An arm in MuJoCo that differs from its URDF, and its moves. It shares no code with ct_adapt."""

import math
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import mujoco
import numpy as np

STEP, ELASTIC_STEP = 0.002, 0.00025  # s
LINK_ARMATURE, RING_DAMPING = 0.02, 0.03  # kg·m² on the link's side of a spring, and its ratio
MOVE, DWELL = 2.0, 0.5  # s
SETTLING = 10.0  # s that are not scored


@dataclass(frozen=True)
class World:
    """What the URDF does not say. Friction, damping and armature are one value, or one each.

    picks: whether the payload is picked up and put down in turn, in the middle of each dwell.
    is_geared: the dry friction is then f·(1 + 0.6·exp(−|v|/0.08)) + 0.08·|command|.
    sticks: MuJoCo's dry friction lets a joint creep under any load, unless this is set.
    velocity_noise: in rad/s. With None, velocities are differences of the encoder's counts.
    delay: in samples; it need not be whole.
    cable: N·m/rad of a spring on each joint, which no rigid-body model has.
    mode: in Hz. With one, a spring joins each motor to its link, and the arm rings at about this.
    reads_link: whether the encoder of such a joint is on the link, and not on the motor.
    """

    friction: tuple
    damping: tuple
    armature: float = 0.13
    payload: float = 1.5
    picks: bool = False
    is_geared: bool = False
    sticks: bool = False
    compensates_gravity: bool = False
    mass_error: float = 0.1
    bits: int = 19
    velocity_noise: float | None = 1e-3
    cable: float = 0.0
    mode: float = 0.0
    reads_link: bool = False
    delay: float = 2
    dt: float = 0.01
    seed: int = 0


class MujocoArm:
    """The arm of a URDF without meshes, whose link `payload` is where it carries things."""

    def __init__(self, urdf, world, start):
        self.world, self._random = world, np.random.default_rng([world.seed, 1])
        self.model, self._as_declared = _compiled(urdf, bool(world.mode)), _compiled(urdf)
        self.joints = n = self._as_declared.nv
        self._motors = slice(-n, None)  # the links' own joints, unless they are elastic
        self._sensed = slice(n) if world.reads_link else self._motors
        model, self._count = self.model, 2 * math.pi / 2**world.bits
        self.data, self._scratch = mujoco.MjData(model), mujoco.MjData(self._as_declared)
        error = 1 + world.mass_error * self._random.uniform(-1, 1, model.nbody)
        model.body_mass[:] *= error
        model.body_inertia[:] *= error[:, None]
        motors, model.dof_armature[:n] = self._motors, LINK_ARMATURE
        model.dof_damping[:] = model.dof_frictionloss[:] = 0.0
        model.dof_armature[motors] = world.armature - (LINK_ARMATURE if world.mode else 0.0)
        model.dof_damping[motors], model.dof_frictionloss[motors] = world.damping, world.friction
        model.jnt_stiffness[:n] = world.cable
        if world.sticks:
            model.dof_solimp[:, :2], model.dof_solref[:, 0] = 0.9999, 2 * STEP
        self._friction = model.dof_frictionloss[motors].copy()
        self._steps = round(world.dt / model.opt.timestep)
        self.carry(world.payload)
        self.data.qpos[:n] = self.data.qpos[motors] = start
        mujoco.mj_forward(model, self.data)
        weight = self.data.qfrc_bias[:n].copy()
        if world.mode:
            omega = 2 * math.pi * world.mode
            inertia = np.zeros((2 * n, 2 * n))
            for row, unit in zip(inertia, np.eye(2 * n), strict=True):
                mujoco.mj_mulM(model, self.data, row, unit)
            shape = np.maximum(np.diag(inertia)[:n], world.armature)
            heaviest = np.linalg.eigvalsh(inertia[:n, :n] / np.outer(shape, shape) ** 0.5)[-1]
            model.tendon_stiffness[:] = stiffness = omega**2 * heaviest * shape
            model.tendon_damping[:] = 2 * RING_DAMPING * stiffness / omega
            self.data.qpos[motors if world.reads_link else slice(n)] += (
                weight / stiffness * (1 if world.reads_link else -1)
            )
        self._position = self._counted()
        lag = round(world.delay * self._steps) + 1
        self._pending = deque([weight] * lag, lag)  # as others had held it

    def carry(self, mass):
        """Hold a ball of this many kg."""
        body = self.model.body("payload")
        body.mass, body.inertia = mass, 0.001 * mass + 1e-9
        mujoco.mj_setConst(self.model, mujoco.MjData(self.model))

    def measure(self):
        """Return the positions and the velocities, as the sensors read them."""
        before, self._position, noise = self._position, self._counted(), self.world.velocity_noise
        if noise is None:
            return np.concatenate([self._position, (self._position - before) / self.world.dt])
        return np.concatenate(
            [self._position, self._random.normal(self.data.qvel[self._sensed], noise)]
        )

    def advance(self, command):
        """Run one sample."""
        model, data, world = self.model, self.data, self.world
        if world.compensates_gravity:
            self._scratch.qpos[:] = data.qpos[self._sensed]
            mujoco.mj_forward(self._as_declared, self._scratch)
            command = command + self._scratch.qfrc_bias
        arrays = data.qfrc_applied, model.dof_frictionloss, data.qvel
        applied, friction, speed = (each[self._motors] for each in arrays)
        for _ in range(self._steps):
            self._pending.append(command)
            applied[:] = self._pending[0]
            if world.is_geared:
                peak = 1 + 0.6 * np.exp(np.abs(speed) / -0.08)
                friction[:] = self._friction * peak + 0.08 * np.abs(applied)
            mujoco.mj_step(model, data)

    def _counted(self):
        return np.rint(self.data.qpos[self._sensed] / self._count) * self._count


def _compiled(urdf, is_elastic=False):
    spec = mujoco.MjSpec.from_string(urdf)
    spec.compiler.fusestatic, spec.option.timestep = False, STEP
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    payload = spec.body("payload")
    payload.explicitinertial, payload.mass, payload.inertia = True, 1e-9, [1e-9] * 3
    payload.ipos, payload.fullinertia = [0, 0, 0], [math.nan] * 6
    if is_elastic:
        spec.option.timestep = ELASTIC_STEP
        for name in [joint.name for joint in spec.joints]:
            rotor = spec.worldbody.add_body(mass=1e-3, inertia=[1e-6] * 3, ipos=[0, 0, 0])
            rotor.explicitinertial = True
            rotor.add_joint(name=f"{name} motor")
            spring = spec.add_tendon(springlength=[0, 0])
            spring.wrap_joint(name, 1.0)
            spring.wrap_joint(f"{name} motor", -1.0)
    return spec.compile()


class Moves:
    """Quintic moves between poses (moves + 1, n), with a dwell before each."""

    def __init__(self, poses, move=MOVE):
        self.poses, self._move, self.period = np.array(poses), move, move + DWELL
        self.duration = self.period * (len(poses) - 1)
        self._ways = np.diff(self.poses, axis=0)

    @classmethod
    def between(cls, low, high, count, seed, move=MOVE):
        """Return `count` moves between random poses."""
        poses = np.random.default_rng([seed, 2]).uniform(low, high, (count + 1, len(low)))
        return cls(poses, move)

    def at(self, t):
        """Return the positions and velocities at t seconds."""
        i = min(int(t / self.period), len(self._ways) - 1)
        s = min(max((t - i * self.period - DWELL) / self._move, 0.0), 1.0)
        place, speed = s**3 * (10 - 15 * s + 6 * s * s), 30 * (s * (1 - s)) ** 2 / self._move
        return np.concatenate([self.poses[i] + place * self._ways[i], speed * self._ways[i]])

    def waypoints(self):
        """Return the times, positions, velocities and accelerations that define the motion."""
        starts = self.period * np.arange(len(self.poses))
        times = np.column_stack([starts, starts + DWELL]).ravel()[1:-1]
        positions = np.repeat(self.poses, 2, axis=0)[1:-1]
        return times, positions, 0 * positions, 0 * positions


def run(arm, moves, controller, before=lambda t: None):
    """Run `controller(t, state)`, which returns a command, or None to hold the last one.

    The RMSE in rad and the roughness, the RMS step between commands, count from `SETTLING` on.
    """
    world, joints = arm.world, arm.joints
    samples, period = round(moves.duration / world.dt), round(moves.period / world.dt)
    errors, commands = np.full((2, samples, joints), math.inf)
    command = np.zeros(joints)
    for k in range(samples):
        t = k * world.dt
        before(t)
        if world.picks and k % period == round(DWELL / 2 / world.dt) and k > period:
            arm.carry(world.payload * (k // period % 2 == 0))
        answer = controller(t, arm.measure())
        commands[k] = command = command if answer is None else answer
        errors[k] = arm.data.qpos[:joints] - moves.at(t)[:joints]
        if k % 50 == 0 and not np.abs(errors[k]).max() < 1:
            return SimpleNamespace(
                rmse=math.inf, roughness=math.inf, error=errors, command=commands
            )
        arm.advance(command)
    first = min(round(SETTLING / world.dt), samples // 2)
    return SimpleNamespace(
        rmse=math.sqrt(np.mean(errors[first:] ** 2)),
        roughness=math.sqrt(np.mean(np.diff(commands[first:], axis=0) ** 2)),
        error=errors,
        command=commands,
    )
