"""The range of each weight over the rewards that explain the expert."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from irl_cvx.analysis.reward_set import branching, solving
from irl_cvx.batches import run_batch
from irl_cvx.errors import InputError, IRLError, SolverError, UnboundedError
from irl_cvx.mdp.arrays import Floats
from irl_cvx.methods.completions import UnseenChoice, planned_pairs, taking
from irl_cvx.model import Model
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.terms import Term
from irl_cvx.run import Run

_SECONDS_PER_END = 3.0


class Bounds(NamedTuple):
    """Every reward of the set lies from `lower` to `upper`, and some reach each inner end.

    An end is exact where the two agree. An inner end is NaN if no reward was found for it.
    """

    lower: Floats
    upper: Floats
    inner_lower: Floats
    inner_upper: Floats


def bounds_of(
    model: Model,
    terms: Sequence[Term],
    chosen: Sequence[int],
    r_max: float | None,
    solver: str | None,
    **batch: Any,
) -> Bounds:
    """The ranges of the chosen weights, in a set that is not empty."""
    shares = solving.share_out(model, terms, chosen, batch["n_jobs"])
    batches = run_batch(_ends, [(*job, r_max, solver) for job in shares], title="Bounds", **batch)
    ends = np.array([end for batch in batches for end in batch]).reshape(-1, 2, 2)
    return Bounds(*(side * ends[:, int(side > 0), at] + 0.0 for at in (0, 1) for side in (-1, 1)))


def _ends(
    model: Model,
    terms: Sequence[Term],
    entries: Sequence[int],
    r_max: float | None,
    solver: str | None,
) -> list[tuple[float, float]]:
    goals = (side * model.weights[entry] for entry in entries for side in (-1, 1))
    return [_maximum(model, goal, terms, r_max, solver) for goal in goals]


def outer_maximum(
    model: Model, goal: Any, terms: Sequence[Term], r_max: float | None, solver: str | None
) -> tuple[Answer, bool, list[Any]]:
    """An answer at or above the maximum, and whether it lies in the set.

    Also gives constraints that fix the actions which it suggests for the unseen states.
    """
    answer, is_exact = solving.solve_outer(model, goal, terms, solver)
    if model.is_complete or (is_exact and _is_true(answer)):
        return answer, is_exact, []
    if r_max is not None:
        unseen = UnseenChoice(model, r_max)
        with suppress(SolverError):
            tight = solving.solve_convex_part(
                model, goal, [*terms, *unseen.constraints], solver, seconds=_SECONDS_PER_END
            )
            if tight.value <= answer.value + solving.TOLERANCE * max(1.0, abs(answer.value)):
                is_convex = not solving.not_convex(model, terms)
                return tight, is_convex and _is_true(tight), taking(model, unseen.chosen(tight))
    if branching.is_within_reach(model):
        with suppress(SolverError):
            tight, is_true = branching.tightened(model, goal, terms, solver, _is_true)
            is_exact = is_true and not solving.not_convex(model, terms)
            return tight, is_exact, taking(model, planned_pairs(model, tight.weights))
    return answer, False, []


def _is_true(answer: Answer) -> bool:
    """Whether the answer stands once its values come from planning."""
    with suppress(InputError):  # at a discount of 1, a loop may pay for ever
        return answer.adopt(answer.following(answer.weights)) is None
    return False


def _maximum(
    model: Model, goal: Any, terms: Sequence[Term], r_max: float | None, solver: str | None
) -> tuple[float, float]:
    """An upper bound on the goal, and a value that some reward reaches."""
    try:
        answer, is_exact, fixed = outer_maximum(model, goal, terms, r_max, solver)
        bound = answer.value
    except UnboundedError:
        bound, is_exact, fixed = np.inf, model.is_complete, []
    if is_exact:
        return bound, bound
    reached = np.nan
    for given in (fixed, []) if fixed else ([],):
        with suppress(IRLError):
            reached = np.fmax(
                reached, Run(model, goal, [*terms, *given], solver=solver).run().value
            )
    is_met = np.isclose(reached, bound, rtol=solving.TOLERANCE, atol=solving.TOLERANCE)
    return bound, bound if is_met else reached
