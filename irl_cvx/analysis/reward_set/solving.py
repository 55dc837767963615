"""Checked solves for questions that need many, and knowing whether their answers are exact."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from irl_cvx.batches import portable
from irl_cvx.errors import InputError, UnboundedError
from irl_cvx.mdp.arrays import largest
from irl_cvx.methods.completions import experts, plain_parts, unseen_pairs
from irl_cvx.methods.polytope import count_rows
from irl_cvx.model import Model
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.part import Part
from irl_cvx.modeling.terms import Term, as_term, flattened
from irl_cvx.run import Run

TOLERANCE = 1e-6
_MOST_BINARIES = 100
_MOST_WEIGHTS_TO_BOX = 200
_MOST_WORK = 40_000_000


def as_terms(constraints: Any) -> tuple[Term, ...]:
    """Whatever `Model.solve` takes as constraints, as a flat tuple of terms."""
    return tuple(map(as_term, flattened(constraints)))


def who(model: Model, parts: Sequence[Part]) -> str:
    """For a message: some of the model's experts, by their positions if there are several."""
    if len(model.parts) == 1:
        return "the expert"
    return " and ".join(f"expert {plain_parts(model).index(part)}" for part in parts)


def partly_seen(model: Model) -> list[Part]:
    return [part for part in plain_parts(model) if not part.is_complete]


def not_convex(model: Model, terms: Sequence[Term]) -> list[Term]:
    """The constraints that are not convex, such as `MSet`."""
    program = Run(model, 0 * model.weights[0], terms, whole=True, dry=True).build()
    return [n.term for n in program.nodes.values() if n.term.commits and not n.is_a_definition]


def solve_convex_part(
    model: Model, objective: Any, constraints: Any, solver: str | None, seconds: float | None = None
) -> Answer:
    """Solve with whatever is not convex left relaxed, which bounds the true maximum above."""
    run = Run(model, objective, constraints, solver=solver, whole=True, relaxed=True)
    return run.first_round(seconds)


def solve_outer(
    model: Model, objective: Any, constraints: Any, solver: str | None
) -> tuple[Answer, bool]:
    """An answer whose value is never below the true maximum, and whether it meets every term.

    The states where the expert was not seen stay relaxed either way.
    """
    run = Run(model, objective, constraints, solver=solver, relaxed=True)
    if run.is_best(answer := run.run()):
        return answer, True
    return solve_convex_part(model, objective, constraints, solver), False


def r_max_for_binaries(model: Model, terms: Sequence[Term], solver: str | None) -> float | None:
    """A bound on the reward's entries, if binaries for the unseen states are within reach."""
    n_unseen = sum(len(unseen_pairs(part)) for part in experts(model))
    if not 0 < n_unseen <= _MOST_BINARIES or model.weights.size > _MOST_WEIGHTS_TO_BOX:
        return None
    try:
        reach = [
            max(solve_convex_part(model, goal, terms, solver).value for goal in (w, -w))
            for w in model.weights
        ]
    except UnboundedError:
        return None
    return max(largest(abs(part.features.matrix) @ np.array(reach)) for part in experts(model))


def share_out(
    model: Model, constraints: Any, items: Sequence[Any], n_jobs: int | None
) -> list[tuple[Model, tuple[Term, ...], Sequence[Any]]]:
    """Jobs of a few items each. Workers get models of their own, and so only portable terms."""
    import joblib

    terms = as_terms(constraints)
    n_workers = joblib.effective_n_jobs(n_jobs) if n_jobs != 0 else 1
    if n_workers == 1:
        return [(model, terms, [item]) for item in items]
    terms, size = tuple(portable(term) for term in terms), len(items) // (8 * n_workers) + 1
    return [(copy.copy(model), terms, items[at : at + size]) for at in range(0, len(items), size)]


def require_few_programs(model: Model, n_programs: int, who: str, remedy: str) -> None:
    """Refuse work that would take hours."""
    n_pairs = count_rows(model)
    most = max(_MOST_WORK // max(n_pairs, 1), 2)
    if n_programs > most:
        raise InputError(
            f"{who} would solve {n_programs:,} programs on {n_pairs:,} pairs, and takes "
            f"at most {most:,} of that size. {remedy}"
        )
