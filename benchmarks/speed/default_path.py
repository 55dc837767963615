"""What `solve()` costs, in units of one factorisation with a solve for each of 64 features."""

import time
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

import irl_cvx as irl
from benchmarks.speed import problems
from benchmarks.speed.harness import arguments, measure

NOISY_SCALE = 30  # of the true reward, at which a soft-optimal expert still finds the goals
N_DRAWS = 5  # of the true weights
PARTS = ["policy", "soft-margin", "noisy", "optimal", "free"]


def unit(world):
    step = world.mdp.chain(world.expert.policy).transitions
    system = sp.csc_array(sp.eye_array(step.shape[0]) - world.mdp.discount * step)
    features, times = world.features.matrix.toarray(), []
    for _ in range(5):
        began = time.perf_counter()
        splu(system).solve(features)
        times.append(time.perf_counter() - began)
    return np.median(times)


def evidence(world, part):
    if part in ("policy", "soft-margin"):
        return world.expert
    policy, n = world.expert.policy, 100
    if part in ("noisy", "free"):
        policy, n = irl.soft_plan(world.mdp, NOISY_SCALE * world.reward).policy, 1000
    return irl.Expert.from_trajectories(world.mdp, world.mdp.simulate(policy, n, 100, seed=0))


def fit(world, expert, objective, features):
    return irl.Model(world.mdp, expert, features).solve(objective).reward


def main() -> None:
    options = arguments(__doc__, PARTS)
    worlds = [problems.block_grid(16 if options.quick else 128, seed) for seed in range(N_DRAWS)]
    for part in options.only:
        objective = {"soft-margin": "soft-margin", "noisy": "likelihood"}.get(part)
        costs = []
        for world in worlds:
            seconds, best = unit(world), world.true_return(world.expert.policy)
            features = "states" if part == "free" else world.features
            call = partial(fit, world, evidence(world, part), objective, features)
            run = measure(part, call, limit=120)
            costs.append(run.seconds / seconds)
            verdict = "no answer in that time"
            if run.outcome is not None:
                earned = world.true_return(world.mdp.plan(run.outcome).policy) / best
                verdict = f"its plan earns {earned:.1%}"
            print(f"  {part:<12}{run.seconds:8.2f} s {costs[-1]:7.0f} units   {verdict}")
        print(f"{part}: the median is {np.median(costs):.0f} units", flush=True)


if __name__ == "__main__":
    main()
