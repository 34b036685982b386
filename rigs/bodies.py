"""Robots in closed form, which share no code with the package. Any attribute may be changed."""

import math

import numpy as np

STEP = 0.002  # s


class Body:
    """`state` is what a perfect sensor would read. `wall` stops the first state from above."""

    scale, push, wall = 1.0, 0.0, math.inf

    def __init__(self, *state):
        self.state = np.array(state, float)

    def advance(self, command, dt):
        state, command = self.state.tolist(), command.tolist()
        command[0] += self.push
        for _ in range(round(dt / STEP)):
            state = self.step(state, command)
        self.state = np.array(state)


def with_friction(speed, loss):
    return math.copysign(max(abs(speed) - loss, 0.0), speed)


class Pendulum(Body):
    """That of pendulum.sdf."""

    INERTIA, GRAVITY, DAMPING = 0.208633, 4.905, 0.05
    scale, friction = 1.5, 0.25

    def step(self, state, command):
        (q, v), per_torque = state, STEP / (self.scale * self.INERTIA)
        torque = command[0] - self.scale * self.GRAVITY * math.sin(q) - self.DAMPING * v
        v = with_friction(v + per_torque * torque, per_torque * self.friction)
        return [q + STEP * v, v] if q + STEP * v < self.wall else [self.wall, 0.0]


class Arm(Body):
    """That of arm.sdf. The wall is upright, and meets the grip this many metres out."""

    scale, payload, friction = 1.5, 0.0, (0.77, 0.15)

    def step(self, state, command):
        q1, q2, v1, v2 = state
        grip, k = 0.4 + self.payload / self.scale, self.scale
        lever = k * (0.175 + grip * 0.35)
        forearm = k * (0.010508 + 0.175**2 + grip * 0.35**2)
        coupling, swing = 0.4 * lever * math.cos(q2), 0.4 * lever * math.sin(q2)
        m11 = k * (0.033333 + 2.5 * 0.28**2 + (1 + grip) * 0.16) + forearm + 2 * coupling
        m12, weight = forearm + coupling, 9.81 * lever * math.sin(q1 + q2)
        t1 = command[0] - 9.81 * k * (0.7 + 0.4 * (1 + grip)) * math.sin(q1) - weight
        t1 += swing * v2 * (2 * v1 + v2) - 0.1 * v1 - self.friction[0] * math.tanh(v1 / 0.02)
        t2 = command[1] - weight - swing * v1**2 - 0.03 * v2
        t2 -= self.friction[1] * math.tanh(v2 / 0.02)
        if (depth := 0.4 * math.sin(q1) + 0.35 * math.sin(q1 + q2) - self.wall) > 0:
            outer = 0.35 * math.cos(q1 + q2)
            inner = outer + 0.4 * math.cos(q1)
            force = max(2e4 * depth + 100 * (inner * v1 + outer * v2), 0.0)
            t1, t2 = t1 - inner * force, t2 - outer * force
        determinant = m11 * forearm - m12**2
        v1 += STEP * (forearm * t1 - m12 * t2) / determinant
        v2 += STEP * (m11 * t2 - m12 * t1) / determinant
        return [q1 + STEP * v1, q2 + STEP * v2, v1, v2]


class PositionServo(Body):
    """Lags its set point by 0.1 s, and sags under a load."""

    def step(self, state, command):
        goal = command[0] - 0.02 * self.scale * math.sin(state[0])
        return [min(state[0] + STEP * np.clip((goal - state[0]) / 0.1, -7, 7), self.wall)]


class VelocityServo(Body):
    """Lags the speed that it is given by 0.05 s."""

    def step(self, state, command):
        q, v = state
        v += STEP * (command[0] - v) / (0.05 * self.scale)
        return [q + STEP * v, v] if q + STEP * v < self.wall else [self.wall, 0.0]


class GearedServo(Body):
    """A hobby servo under a pendulum, with dry friction. Torques are in radians of its error."""

    _speed = 0.0

    def step(self, state, command):
        (q,), inertia = state, 0.002 * self.scale
        load = 0.03 * self.scale * math.sin(q)
        momentum = inertia * self._speed + STEP * (min(max(command[0] - q, -0.4), 0.4) - load)
        momentum = with_friction(momentum, STEP * (0.005 + 0.15 * abs(load)))
        self._speed = momentum / (inertia + STEP * 0.07)
        if q + STEP * self._speed >= self.wall:
            q, self._speed = self.wall, 0.0
        return [q + STEP * self._speed]


class BlindVelocityServo(VelocityServo):
    """Reports its position alone, and ignores the lowest speeds."""

    _speed = 0.0

    def step(self, state, command):
        q, self._speed = super().step([*state, self._speed], [with_friction(command[0], 0.01)])
        return [q]


class Base(Body):
    """A skid-steer base's speed and yaw rate, which lag and slip more as `scale` grows."""

    distance, is_held = 0.0, False

    def step(self, state, command):
        self.distance += STEP * abs(state[0])
        if self.is_held:
            return [0.0, 0.0]
        gains = (0.95 / self.scale**0.4, 0.75 / self.scale)
        return [
            speed + STEP * (gain * with_friction(wanted, 0.03) - speed) / (0.2 * self.scale)
            for speed, wanted, gain in zip(state, command, gains, strict=True)
        ]


class CartPole(Body):
    """A cart of 1 kg under a pole of 0.2 kg at 0.5 m, with two encoders and no speed sensor.

    `scale` is the cart's mass. A fallen pole lies on the cart, whose rail then brakes it.
    """

    FALLEN = 0.5  # rad

    def __init__(self, *state):
        super().__init__(*state)
        self._speeds = [0.0, 0.0]

    def step(self, state, command):
        (position, angle), (speed, rate) = state, self._speeds
        sin, cos = math.sin(angle), math.cos(angle)
        force = command[0] + 0.2 * sin * (0.5 * rate**2 - 9.81 * cos)
        acceleration = force / (self.scale + 0.2 * sin**2)
        spin = (9.81 * sin - acceleration * cos) / 0.5
        if abs(angle) >= self.FALLEN:
            acceleration, rate, spin = command[0] / (self.scale + 0.2) - 5 * speed, 0.0, 0.0
        self._speeds = [speed + STEP * acceleration, rate + STEP * spin]
        return [
            position + STEP * (speed + STEP * acceleration / 2),
            angle + STEP * (rate + STEP * spin / 2),
        ]


class DoubleIntegrator(Body):
    """The plant of the shipped `lti` scenario, with its disturbance."""

    def __init__(self, *state):
        super().__init__(*state)
        self._random = np.random.default_rng(1)

    def advance(self, command, dt):
        x, v = self.state
        following = [x + dt * v, v + (command[0] + self.push) / self.scale]
        self.state = following + self._random.normal(0, 0.02, 2)
