"""The built-in suite: families of problems in several sizes, and an objective for each cone."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from math import isqrt
from typing import Any

import numpy as np

from irl_cvx import worlds
from irl_cvx.compare.entries import Problem, listed
from irl_cvx.errors import InputError
from irl_cvx.model import Model
from irl_cvx.objectives import (
    L2,
    Bounded,
    Feasibility,
    Margin,
    MarginL1,
    MaxCausalEntropy,
    MaxMargin,
    MaxMarginPlanning,
)

_ENVIRONMENTS = {16: "FrozenLake-v1", 64: "FrozenLake8x8-v1", 500: "Taxi-v4"}


def _grid(n_states: int, discount: float = 0.95) -> worlds.World:
    """A slippery grid with a goal per hundred cells."""
    side = isqrt(n_states)
    goals = np.random.default_rng(0).choice(n_states, -(-n_states // 100), replace=False)
    rewards = {divmod(int(goal), side): 1.0 for goal in goals}
    return worlds.gridworld(side, discount=discount, rewards=rewards)


def _blocks(n_states: int) -> worlds.World:
    """Abbeel and Ng's grid, with 64 features or as many as blocks of four cells a side give."""
    side = isqrt(n_states)
    return worlds.block_gridworld(side, max(side // 8, 4), seed=0)


# Each family's maker, and its sizes in states.
FAMILIES: dict[str, tuple[Callable[[int], worlds.World], tuple[int, ...]]] = {
    "grid": (_grid, (25, 100, 1024, 4096)),
    "sparse": (
        lambda n: worlds.random_mdp(n, 4, successors=5, discount=0.95, seed=0),
        (30, 250, 1000, 2000),
    ),
    "dense": (lambda n: worlds.random_mdp(n, 4, discount=0.95, seed=0), (15, 100, 300)),
    "gymnasium": (lambda n: worlds.from_gymnasium(_ENVIRONMENTS[n], 0.95), tuple(_ENVIRONMENTS)),
    "features": (_blocks, (64, 1024, 4096, 16384)),
    "long-horizon": (lambda n: _grid(n, discount=0.999), (25, 256, 1024)),
}


def suite(
    families: str | Iterable[str] | None = None,
    *,
    quick: bool = False,
    most_states: int | None = None,
) -> list[Problem]:
    """The built-in problems, which are the same on every call.

    Parameters
    ----------
    families : str or sequence of str, optional
        Some of ``"grid"``, ``"sparse"``, ``"dense"``, ``"gymnasium"``, ``"features"`` and
        ``"long-horizon"``. By default all, but for ``"gymnasium"`` if that is not installed.
    quick : bool
        Whether to keep only the smallest of each family, and a second grid to show scaling.
    most_states : int, optional
        Larger problems are left out.
    """
    if families is None:
        families = [name for name in FAMILIES if name != "gymnasium" or find_spec("gymnasium")]
    problems = []
    for family in listed(families):
        if family not in FAMILIES:
            raise InputError(f"There is no family {family!r}. Choose from {', '.join(FAMILIES)}.")
        make, sizes = FAMILIES[family]
        n_quick = 2 if family == "grid" else 1
        for size in sizes[:n_quick] if quick else sizes:
            if most_states is None or size <= most_states:
                world = make(size)
                model = Model(world.mdp, world.expert, world.features)
                problems.append(Problem(f"{family}-{size}", model, family=family))
    return problems


def suite_objectives(*, quick: bool) -> dict[str, Any]:
    """One program of each class, and unless `quick` a second LP and a sequence of small QPs."""
    objectives = {
        "margin-l1": MarginL1(0.1),
        "max-margin-planning": MaxMarginPlanning(),
        "margin-l2": (Margin() - 0.1 * L2(), [Bounded(1)]),
        "max-causal-entropy": (MaxCausalEntropy(), [Bounded(1)]),
    }
    others = {"feasibility": Feasibility(), "max-margin": MaxMargin(epsilon=0.1)}
    return objectives if quick else objectives | others
