"""Tracking on four arms in MuJoCo: the trial's files, untuned, against peers tuned for each task.

python -m benchmarks.arms [--folder DIR] [--arms UR5,Panda] [--seeds N]

The peers' scores are kept in DIR/peers.json. Delete it after a change to a peer or to the robot.
"""

import argparse
import itertools
import json
import math
from functools import partial
from statistics import geometric_mean

from benchmarks.arms.cases import ARMS, Case
from benchmarks.arms.files import add_folder_option, following, loaded, made, our_controller
from benchmarks.arms.observer import MomentumObserver
from ct_adapt.trial.composite import Composite
from ct_adapt.trial.tuning import Score
from rigs.mujoco_arm import run

SEEDS = (1, 2, 3)  # ours was set on others
DELAYS = (1, 2, 3)
TASKS = {
    "holding": (False, False),
    "picking": (True, False),
    "holding, geared": (False, True),
    "picking, geared": (True, True),
}
PEERS = {"composite": Composite, "observer": MomentumObserver}


ROUGHER = 1.25  # than ours, that a peer may be where it would otherwise win
PENALTY = 3.0  # power of the excess roughness, which steers that search
FINE = 1.2**0.5  # between two bandwidths of the grid
WORTHWHILE = 0.98  # of the error; a gain that has all but stopped mattering is pushed no further


def peers_for(case):
    """The observer has no model of friction, so it is a rival only where the payload changes."""
    return list(PEERS) if case.picks else ["composite"]


def first_gains(peer, case):
    """Return where each gain's search starts, and the factor between its values."""
    usual = 62 / (case.delay + 1)
    if peer == "observer":
        return {"bandwidth": (0.8 * usual * FINE**5, FINE), "rate": (2.8 * usual, 2.0)}
    if case.picks or case.is_geared:
        return {"bandwidth": (usual * FINE, FINE), "drift": (1.0, 9.0)}
    return {"bandwidth": (usual * FINE**3, FINE), "drift": (9.0**-4, 9.0)}


def ranked(score, first):
    """Descend on the grid until no neighbour is better. Return all gains tried, the best first."""
    best, tried = {name: start for name, (start, _) in first.items()}, []
    while True:
        around = [
            best | {name: best[name] * factor**power}
            for name, (_, factor) in first.items()
            for power in (-1, 1)
        ]
        least = score(best).tracking_rmse
        for gains in [best, *around]:
            tried.append(gains)
            if math.isinf(least) or score(gains).tracking_rmse < WORTHWHILE * least:
                best = around[0] if math.isinf(least) else gains
                break
        else:
            return sorted(tried, key=score)


class Peers:
    """Runs the peers, each run once."""

    def __init__(self, folder):
        self._folder, self._file = folder, folder / "peers.json"
        self._scores = json.loads(self._file.read_text()) if self._file.exists() else {}

    def score(self, peer, case, gains):
        key = f"{peer} {case} {[f'{gain:.4g}' for gain in gains.values()]}"
        if key not in self._scores:
            posterior, _, model = loaded(made(case.arm, self._folder))
            moves, known = case.moves(), (model.network.body, posterior.problem.robot, model.dt)
            law = PEERS[peer](*known, case.delay, **gains)
            result = run(case.robot(moves), moves, lambda t, state: law.step(t, state, moves.at))
            self._scores[key] = result.rmse, result.roughness
            self._file.write_text(json.dumps(self._scores))
        return Score(*self._scores[key])

    def tuned(self, peer, cases):
        """Return each case's score, under the gains that are best on the first of them.

        Gains that another case cannot bear give way to the next best.
        """
        found = ranked(lambda gains: self.score(peer, cases[0], gains), first_gains(peer, cases[0]))
        best, scores = self.score(peer, cases[0], found[0]), []
        for case in cases:
            tried = []
            for gains in found[:4]:
                tried.append(self.score(peer, case, gains))
                if tried[-1].command_roughness < 1.5 * best.command_roughness:
                    break
            scores.append(min(tried))
        return scores

    def as_smooth(self, case, roughest):
        """Return the least error of a peer that is tuned on this run, within this roughness."""

        def penalised(peer, gains):
            error, roughness = self.score(peer, case, gains)
            return Score(error * max(roughness / roughest, 1.0) ** PENALTY, roughness)

        scores = [
            self.score(peer, case, gains)
            for peer in peers_for(case)
            for gains in ranked(partial(penalised, peer), first_gains(peer, case))
        ]
        return min((error for error, rough in scores if rough <= roughest), default=math.inf)


def our_score(files, case):
    moves, controller = case.moves(), our_controller(files)
    result = run(case.robot(moves), moves, following(controller, moves))
    if controller.loop.stopped:
        return Score(math.inf, math.inf), controller.pauses
    return Score(result.rmse, result.roughness), controller.pauses


def cell(scores):
    error, roughness = map(geometric_mean, zip(*scores, strict=True))
    return f"{1e3 * error:.2f} / {roughness:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder_option(parser)
    parser.add_argument("--arms", default=",".join(ARMS))
    parser.add_argument("--seeds", type=int, default=len(SEEDS), choices=SEEDS)
    options = parser.parse_args()
    files = {arm: made(arm, options.folder) for arm in options.arms.split(",")}
    peers, by_delay, pauses = Peers(options.folder), {delay: [] for delay in DELAYS}, 0
    losses = []
    print("| Arm | Task | Ours | Composite | Observer | Ours over the better peer | At worst |")
    print("|---|---|---|---|---|---|---|")
    for arm, task in itertools.product(files, TASKS):
        rows, ratios = [], []
        for delay in DELAYS:
            cases = [Case(arm, *TASKS[task], delay, seed) for seed in SEEDS[: options.seeds]]
            tuned = [peers.tuned(peer, cases) for peer in peers_for(cases[0])]
            for case, *theirs in zip(cases, *tuned, strict=True):
                ours, paused = our_score(files[arm], case)
                rows.append((ours, *theirs))
                ratios.append(ours.tracking_rmse / min(theirs).tracking_rmse)
                by_delay[delay].append(ratios[-1])
                if 1 <= ratios[-1] < math.inf:
                    smooth = peers.as_smooth(case, ROUGHER * ours.command_roughness)
                    losses.append(f"{case}: {ratios[-1]:.2f}, and {ours[0] / smooth:.2f} as smooth")
                pauses += paused
        cells = " | ".join([*map(cell, zip(*rows, strict=True)), ""][:3])
        summary = f"{geometric_mean(ratios):.2f} | {max(ratios):.2f}"
        print(f"| {arm} | {task} | {cells} | {summary} |", flush=True)

    print("\n| Delay, samples | Runs | Ours over the better peer | At worst | Gave up |")
    print("|---|---|---|---|---|")
    every = [ratio for ratios in by_delay.values() for ratio in ratios]
    for name, ratios in {**by_delay, "All": every}.items():
        summary = f"{geometric_mean(ratios):.2f} | {max(ratios):.2f} | {ratios.count(math.inf)}"
        print(f"| {name} | {len(ratios)} | {summary} |")
    print(f"\nAdaptation paused {pauses} times. A peer did better in:", *losses, sep="\n")


if __name__ == "__main__":
    main()
