"""Fifty penalties on one model, against fifty solves that each make their own."""

import time
import warnings
from functools import partial

import cvxpy as cp
import numpy as np

import irl_cvx as irl
from benchmarks.speed import problems
from benchmarks.speed.harness import arguments
from irl_cvx.objectives import Bounded, ExpertOptimal, Margin, MarginL1

WORLDS = {
    "grid-25": partial(irl.worlds.gridworld, 5),
    "grid-100": partial(irl.worlds.gridworld, 10),
    "grid-1024": partial(problems.goal_grid, 32),
    "features-1024": partial(problems.block_grid, 32),
}


def model_of(world):
    return irl.Model(world.mdp, world.expert, world.features)


def separately(world, penalties):
    return [model_of(world).solve(MarginL1(penalty)).value for penalty in penalties]


def with_a_parameter(world, penalties):
    model, price = model_of(world), cp.Parameter(nonneg=True)
    objective = Margin() / world.mdp.discount - price * cp.norm1(model.weights)
    values = []
    for price.value in penalties:
        values.append(model.solve(objective, [ExpertOptimal(), Bounded()]).value)
    return values


def as_a_path(world, penalties):
    return irl.analysis.l1_path(model_of(world), penalties).values


def main() -> None:
    options = arguments(__doc__, list(WORLDS))
    warnings.simplefilter("ignore", irl.IRLWarning)  # the last penalties leave no reward
    for name in options.only[:1] if options.quick else options.only:
        world = WORLDS[name]()
        top = 1.05 * model_of(world).solve(MarginL1()).details["l1_max"]
        penalties, runs = np.linspace(0, top, 5 if options.quick else 50), []
        for way in (separately, with_a_parameter, as_a_path):
            way(world, penalties[-1:])  # loads whatever it imports
            began = time.perf_counter()
            runs.append((np.array(way(world, penalties)), time.perf_counter() - began))
            (first, unit), (values, seconds) = runs[0], runs[-1]
            error = np.abs(values - first).max() / first.max()
            figures = f"{seconds:7.2f} s {seconds / unit:5.2f} of the first, off by {error:.0e}"
            print(f"{name:<15}{way.__name__:<18}{figures}", flush=True)


if __name__ == "__main__":
    main()
