"""Branch and bound over cones of weights, for partly seen experts with few features.

Optimal values are convex in the weights and scale with them. So where ``w = sum_i l_i r_i`` with
``l >= 0``, they are at most ``sum_i l_i V(r_i)``. That caps the relaxed values of the unseen
states, and the cap becomes exact as the cone of the rays r narrows.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from irl_cvx.analysis.reward_set import solving
from irl_cvx.errors import InfeasibleError, SolverError
from irl_cvx.mdp.arrays import Floats
from irl_cvx.methods.completions import experts
from irl_cvx.model import Model
from irl_cvx.modeling.answer import Answer

_MOST_FEATURES = 6
_MOST_PAIRS = 5000
_MOST_PROGRAMS = 80
_LEAST_PART = 0.2


class _Ray(NamedTuple):
    weights: Floats
    values: Floats  # of the partly seen experts' states, one expert after another


class _Cone(NamedTuple):
    rays: list[_Ray]
    shares: Floats
    answer: Answer
    bound: float


def is_within_reach(model: Model) -> bool:
    own, parts = experts(model), solving.partly_seen(model)
    return model.features.n_features <= _MOST_FEATURES and all(
        part in own and part.features.mdp.discount < 1 and part.features.mdp.n_pairs <= _MOST_PAIRS
        for part in parts
    )


def tightened(
    model: Model,
    goal: Any,
    terms: Sequence[Any],
    solver: str | None,
    is_true: Callable[[Answer], bool],
) -> tuple[Answer, bool]:
    """An answer at or above the maximum over a bounded set, and whether it lies in the set."""
    parts = [part for part in experts(model) if not part.is_complete]
    values = cp.hstack([part.values for part in parts])

    def ray(weights: Floats) -> _Ray:
        weights = weights / np.linalg.norm(weights * model.features.sizes)
        plans = [part.mdp.plan(part.features.reward(weights)) for part in parts]
        return _Ray(weights, np.concatenate([plan.values for plan in plans]))

    def pieces(rays: list[_Ray], new: _Ray, replaced: Any) -> list[_Cone]:
        found = []
        for at in replaced:
            own, shares = [*rays[:at], new, *rays[at + 1 :]], cp.Variable(len(rays))
            spans, caps = (np.column_stack(columns) for columns in zip(*own, strict=True))
            inside = [shares >= 0, model.weights == spans @ shares, values <= caps @ shares]
            with suppress(InfeasibleError):
                answer = solving.solve_convex_part(model, goal, [*terms, *inside], solver)
                found.append(_Cone(own, answer.evaluate(shares), answer, answer.value))
        return found

    axes = np.diag(1 / model.features.sizes)
    rays, k = list(map(ray, axes)), len(axes)
    # The cone of the axes, and those in which the opposite of their sum replaces one, cover all.
    cones = pieces(rays, rays[0], [0]) + pieces(rays, ray(-axes.sum(axis=0)), range(k))
    n_programs = k + 1
    while cones:
        cones.sort(key=lambda cone: cone.bound)
        top = cones.pop()
        if is_true(top.answer):
            return top.answer, True
        # Cut the longest edge that the answer leans on, near the answer.
        spans, shares = np.array([each.weights for each in top.rays]), np.maximum(top.shares, 0)
        apart = np.linalg.norm((spans[:, None] - spans) * model.features.sizes, axis=2)
        blame = np.minimum.outer(shares, shares) * apart
        edge = list(np.unravel_index(blame.argmax(), blame.shape))
        if (n_programs := n_programs + 2) > _MOST_PROGRAMS or not blame.any():
            return top.answer, False
        parted = np.clip(shares[edge] / shares[edge].sum(), _LEAST_PART, 1 - _LEAST_PART)
        try:
            cones += pieces(top.rays, ray(parted @ spans[edge]), edge)
        except SolverError:
            return top.answer, False
    raise InfeasibleError("The set of rewards is empty: no reward meets the constraints.")
