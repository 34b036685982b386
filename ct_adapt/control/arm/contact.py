"""Telling an obstacle from a load, on an arm with a URDF.

Both are a force that the model lacks, but a load moves with the arm, while an obstacle does no
work. So weights count as proven only once the arm has moved in line with the force that they leave
unexplained. The feed-forward stays within an allowance of what the proven weights give. An arm that
is pushed well beyond its friction, lags, and does not move, is blocked.
"""

from typing import Any, NamedTuple

import numpy as np

from ct_adapt.adaptation.arm import physics as terms
from ct_adapt.adaptation.arm.model import ArmModel
from ct_adapt.adaptation.arm.physics import Physics, Values, declared_values
from ct_adapt.adaptation.vectors import copy
from ct_adapt.arrays import Array
from ct_adapt.jit import inner
from ct_adapt.jit.state import Record, record

# `python -m benchmarks.mishaps` measures what these give.
FRICTION_ALLOWANCE = 0.06  # of a drive's size
PAYLOAD_ALLOWANCE = 1.5  # times the effort of a payload of one prior standard deviation
LEAST_MOVE, NOISE_MARGIN = 0.002, 6.0  # rad or m, and standard deviations of a position
MOVE = 0.2  # of the error: an arm that goes this far has moved
LEAST_ERROR = 0.004  # rad or m in line with the force, from which the arm may be held back
RESISTANCE = 0.1  # of the allowance: by a force this far beyond the friction
PATIENCE = 1.5  # response times of that, or at the end of the allowance
RELIEF = 0.3  # of the allowance: with less force than this, the arm is free again

PROVEN, ON_TRIAL, CALM = range(3)


class Contact(NamedTuple):
    """Vectors are (n,)."""

    weights: Array  # (3, size): proven, being proven, and the last that were proven with no error
    values: Values  # of the proven weights
    proven: Array  # the feed-forward that they give
    friction: Array  # the dry friction that they give; infinite before the first move
    allowance: Array
    force: Array  # the command beyond `proven`, smoothed
    now: Record


def new_contact(model: ArmModel) -> Contact:
    """Return a watch that takes only the URDF for proven."""
    now = record(
        response=model.response, move=0.0, age=0.0, tried=0.0, is_pressing=False, is_blocked=False
    )
    weights, vectors = np.zeros((3, model.size)), np.zeros((4, model.commands))
    fields: list[Any] = [weights, declared_values(model.physics), *vectors, now]
    return Contact(*fields)


@inner(lean=True)
def allow(contact: Contact, command: Array, sizes: Array, payload: Array) -> None:
    """Clip the feed-forward (n,). `payload` (n, k) holds the efforts of a payload's parameters."""
    contact.now.is_pressing = False
    for j in range(command.size):
        allowance = FRICTION_ALLOWANCE * sizes[j]
        for effort in payload[j]:
            allowance += PAYLOAD_ALLOWANCE * abs(effort)
        trial = command[j] - contact.proven[j]
        contact.now.is_pressing |= abs(trial) > allowance and trial * contact.force[j] > 0
        command[j] = contact.proven[j] + min(max(trial, -allowance), allowance)
        contact.allowance[j] = allowance


@inner(lean=True)
def watch(
    contact: Contact,
    physics: Physics,
    weights: Array,
    command: Array,
    step: Array,
    error: Array,
    noise: float,
    is_calm: bool,
) -> float:
    """Take in a command, the last step and its error. If blocked, return for how many samples.

    A distance in line with the force f is the work Σ fⱼ·Δqⱼ, over Σ |fⱼ|.
    """
    now, force = contact.now, contact.force
    move = lag = strain = 0.0
    total, is_resisted = 1e-300, False
    for j in range(force.size):
        move, lag, total = (
            move + force[j] * step[j],
            lag + force[j] * error[j],
            total + abs(force[j]),
        )
        force[j] += (command[j] - contact.proven[j] - force[j]) * min(4.0 / now.response, 1.0)
        strain = max(strain, abs(force[j]) / contact.allowance[j])
        is_resisted |= abs(force[j]) > contact.friction[j] + RESISTANCE * contact.allowance[j]
    now.move += move / total
    now.age += 1.0
    is_held_back = is_resisted and -lag / total > LEAST_ERROR + NOISE_MARGIN * noise
    now.tried = now.tried + 1.0 if now.is_pressing or is_held_back else 0.0
    if abs(now.move) > MOVE * abs(lag) / total + LEAST_MOVE + NOISE_MARGIN * noise:
        _prove(contact, physics, weights, is_calm)
    elif now.is_blocked and not is_resisted and strain < RELIEF:
        now.is_blocked = False
    elif now.tried > PATIENCE * now.response and not now.is_blocked:
        now.is_blocked = True
        copy(contact.weights[PROVEN], contact.weights[ON_TRIAL])
    return now.age if now.is_blocked else 0.0


@inner(lean=True)
def _prove(contact: Contact, physics: Physics, weights: Array, is_calm: bool) -> None:
    """Accept the weights that this move began with, and put the present ones on trial."""
    kept, now, changes = contact.weights, contact.now, 0
    now.move = now.age = now.tried = 0.0
    now.is_blocked = False
    for i in range(kept.shape[1]):
        changes += kept[PROVEN, i] != kept[ON_TRIAL, i]
        kept[PROVEN, i], kept[ON_TRIAL, i] = kept[ON_TRIAL, i], weights[i]
    if changes:
        terms.unpack(physics, kept[PROVEN], contact.values)
        if is_calm:
            copy(kept[PROVEN], kept[CALM])
