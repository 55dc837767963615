"""Questions chosen by next_query against questions at random, on random gridworlds.

Each cell has one of five terrains. After each answer the learner plans for the mean of its draws.
Its score is its share of the expert's return, counted from that of acting at random.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import read_options, run_each, save

import irl_cvx as irl

TERRAINS, GOAL = 5, 0.99


def scores(seed, side, is_chosen):
    """The score after each question, until it reaches the goal."""
    random = np.random.default_rng(seed)
    mdp = irl.worlds.gridworld(side, slip=0.1).mdp
    features = np.eye(TERRAINS)[random.permutation(side**2) % TERRAINS]
    world = irl.worlds.World(mdp, features @ random.uniform(-1, 1, TERRAINS))
    least, most = map(world.true_return, (np.full((side**2, 4), 0.25), world.expert.policy))
    shown, found, order = np.full(side**2, -1), [], random.permutation(side**2)
    state = order[0]  # both ways begin with the same question
    while True:
        shown[state] = world.expert.actions[state]
        query = irl.analysis.next_query(irl.Model(mdp, shown, features), seed=random)
        earned = world.true_return(mdp.plan(features @ query.weights).policy)
        found.append((earned - least) / (most - least))
        if found[-1] >= GOAL or len(found) == side**2 - 1:
            return found
        state = query.state if is_chosen else order[len(found)]


def main():
    options = read_options(__doc__)
    side, seeds = (3, range(1)) if options.quick else (6, range(20))
    figure, ax = plt.subplots(figsize=(5, 3.4), layout="constrained")
    curves = {}
    for name, is_chosen in (("next_query", True), ("at random", False)):
        runs = run_each(scores, seeds, options, side=side, is_chosen=is_chosen)
        print(f"{name}: {np.mean([len(run) for run in runs]):.2f} questions to reach {GOAL:.0%}")
        held = pd.DataFrame(map(pd.Series, runs)).reindex(columns=range(side**2)).ffill(axis=1)
        curves[name] = held.mean().to_numpy()
    table = pd.DataFrame(curves, index=pd.RangeIndex(1, side**2 + 1, name="questions"))
    table.plot(ax=ax, ylabel="share of the expert's return")
    save("queries", table, figure, options)


if __name__ == "__main__":
    main()
