"""The default solve on recorded behaviour, judged by planning on its reward."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import read_options, run_each, save

import irl_cvx as irl

FULL = {"seeds": 20, "side": 32, "lengths": (10, 100), "samples": (100, 1000, 10_000)}
QUICK = {"seeds": 2, "side": 8, "lengths": (10,), "samples": (20, 2000)}
TRUE_WEIGHTS = np.array([1, -0.5, 0.3])


def watched(mdp, policy, n, length, seed):
    return irl.Expert.from_trajectories(mdp, mdp.simulate(policy, n, length, seed=seed))


def share_of_return(seed, side, length):
    """From 100 runs of an optimal expert. With no side, a 5 x 5 grid with a free reward."""
    world = (
        irl.worlds.block_gridworld(side, side // 8, seed=seed) if side else irl.worlds.gridworld()
    )
    expert = watched(world.mdp, world.expert.policy, 100, length, seed)
    reward = irl.Model(world.mdp, expert, world.features).solve().reward
    return world.true_return(world.mdp.plan(reward).policy) / world.true_return(world.expert.policy)


def error_in_weights(seed, n):
    """From n runs of 20 steps by a soft-optimal expert."""
    mdp = irl.worlds.random_mdp(8, 3, seed=0).mdp
    features = np.random.default_rng(0).normal(0.5, 1, (8, 3, 3))
    expert = watched(mdp, irl.soft_plan(mdp, features @ TRUE_WEIGHTS).policy, n, 20, seed)
    return np.linalg.norm(irl.Model(mdp, expert, features).solve().weights - TRUE_WEIGHTS)


def main():
    options = read_options(__doc__)
    setting = QUICK if options.quick else FULL
    seeds, rows = range(setting["seeds"]), {}
    for side, name in ((0, "free reward"), (setting["side"], "64 features")):
        for length in setting["lengths"]:
            shares = run_each(share_of_return, seeds, options, side=side, length=length)
            rows[f"return, {name}, {length} steps"] = np.mean(shares), min(shares)
    for n in setting["samples"]:
        errors = run_each(error_in_weights, seeds, options, n=n)
        rows[f"error, {n} runs"] = np.mean(errors), max(errors)
    table = pd.DataFrame(rows, index=["mean", "worst"]).T

    figure, ax = plt.subplots(figsize=(4, 3), layout="constrained")
    ax.loglog(setting["samples"], table["mean"].iloc[-len(setting["samples"]) :], "o-")
    ax.set(xlabel="runs", ylabel="error in the weights")
    save("demonstrations", table, figure, options)


if __name__ == "__main__":
    main()
