"""How often each kind of 95% interval covers, when owners of machines differ in their weights.

The model gives all owners one reward, so it is wrong unless they are alike. What it estimates is
then the best single reward for the whole population, which is computed from exact expected counts.
"""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import read_options, run_each, save

import irl_cvx as irl
from irl_cvx import analysis
from irl_cvx.objectives import Likelihood

KINDS = ("opg", "hessian", "sandwich", "clustered")
N_OWNERS, N_STEPS = 100, 100
KEEP = 0.6 * np.eye(10) + 0.4 * np.eye(10, k=1) + np.diag([0] * 9 + [0.4])
MOVES = np.array([KEEP, np.tile(KEEP[0], (10, 1))])
MACHINE = irl.MDP(list(MOVES), 0.95, start=np.eye(10)[0])
FEATURES = {"price": np.outer(np.ones(10), [0, -1]), "upkeep": np.outer(np.arange(10), [-1, 0])}


def owners(spread):
    """Four equally common kinds of owner, each weight a share `spread` above or below its mean."""
    factors = itertools.product([1 - spread, 1 + spread], repeat=2)
    rewards = (4 * a * FEATURES["price"] + 0.3 * b * FEATURES["upkeep"] for a, b in factors)
    return [irl.soft_plan(MACHINE, reward).policy for reward in rewards]


def population_weights(policies):
    counts = np.zeros((10, 2))
    for policy in policies:
        shares = MACHINE.start
        for _ in range(N_STEPS):
            counts += shares[:, None] * policy
            shares = np.einsum("s,sa,ast->t", shares, policy, MOVES)
    model = irl.Model(MACHINE, irl.Expert.from_counts(MACHINE, counts), FEATURES)
    return model.solve(Likelihood()).weights


def study(seed, policies, truth):
    """Whether each interval covers the truth, and the summary warns, in one sample of owners."""
    random = np.random.default_rng(seed)
    sizes = random.multinomial(N_OWNERS, np.full(4, 0.25))
    runs = [
        MACHINE.simulate(p, n, N_STEPS, seed=random) for p, n in zip(policies, sizes, strict=True)
    ]
    expert = irl.Expert.from_trajectories(MACHINE, list(itertools.chain(*runs)))
    model = irl.Model(MACHINE, expert, FEATURES)
    result = model.solve(Likelihood())
    tables = {kind: analysis.summary(model, result, kind=kind) for kind in KINDS}
    covers = {kind: (t.lower <= truth) & (truth <= t.upper) for kind, t in tables.items()}
    is_flagged = "disagree" in tables["opg"].caption
    return pd.DataFrame({"feature": list(FEATURES), **covers, "flagged": is_flagged})


def main():
    options, tables = read_options(__doc__), {}
    for name, spread in (("alike", 0.0), ("different", 0.5)):
        policies, seeds = owners(spread), range(4 if options.quick else 100)
        rows = run_each(
            study, seeds, options, policies=policies, truth=population_weights(policies)
        )
        tables[name] = pd.concat(rows).groupby("feature").mean()
    table = pd.concat(tables, names=["owners"])
    figure, ax = plt.subplots(figsize=(7.5, 3.8), layout="constrained")
    table[list(KINDS)].plot.bar(ax=ax, rot=0, ylabel="share of intervals that cover", xlabel="")
    ax.axhline(0.95, color="0.15", linewidth=0.8)
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    save("clustered_coverage", table, figure, options)


if __name__ == "__main__":
    main()
