"""The range of each weight over the rewards that explain the expert."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from irl_cvx.analysis.reward_set import solving
from irl_cvx.batches import run_batch
from irl_cvx.errors import InputError, IRLError, RelaxationWarning, SolverError, UnboundedError
from irl_cvx.mdp.arrays import Floats, listing
from irl_cvx.methods.completions import UnseenChoice, taking
from irl_cvx.model import Model
from irl_cvx.modeling.terms import Term
from irl_cvx.objectives import ExpertOptimal
from irl_cvx.run import Run

_SECONDS_PER_END = 3.0


def reward_bounds(
    model: Model,
    constraints: Any = (),
    *,
    entries: Iterable[Hashable] | None = None,
    solver: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> tuple[Floats, Floats]:
    """``min w_i`` and ``max w_i`` over the rewards that make the expert optimal: two LPs each.

    Each end is attained, or infinite. Two sets are not convex: that of an expert seen in only
    some states, and `MSet`. Small, bounded cases of them are settled by mixed-integer LP. An end
    that is not shown to be attained is an outer bound, which still holds every such reward, and a
    `RelaxationWarning` names its weight.

    Parameters
    ----------
    model : Model
    constraints : sequence
        As for `Model.solve`. Scaling keeps the expert optimal, so without one such as
        ``Bounded(1)`` every end is 0 or infinite. Workers take only terms and functions.
    entries : iterable, optional
        The names of the weights to bound, as for `Model.weight`. By default, all.
    solver : str, optional
    n_jobs : int, optional
        joblib's workers.
    progress : bool, optional

    Returns
    -------
    lower, upper : ndarray, shape (k,) or (len(entries),)

    Raises
    ------
    InfeasibleError
        If no reward meets the constraints.
    """
    model.require_actions("reward_bounds")
    names = model.features.names
    if isinstance(entries, str) or not isinstance(entries, Iterable | None):
        raise InputError(f"entries must be a list of names of weights, such as [{entries!r}].")
    chosen = range(len(names)) if entries is None else [names.position(name) for name in entries]
    remedy = "Choose some weights with entries=, or use fewer features."
    solving.require_few_programs(model, 2 * len(chosen), "reward_bounds", remedy)
    terms = (ExpertOptimal(), *solving.as_terms(constraints))
    # A solver may call an empty set unbounded, so emptiness is settled first.
    solving.solve_outer(model, 0 * model.weights[0], terms, solver)
    r_max = solving.r_max_for_binaries(model, terms, solver)
    jobs = [(*job, r_max, solver) for job in solving.share_out(model, terms, chosen, n_jobs)]
    batches = run_batch(_ends, jobs, title="Bounds", n_jobs=n_jobs, progress=progress)
    ends = np.array([end for batch in batches for end in batch]).reshape(-1, 2, 2)
    loose = [repr(names[chosen[at]]) for at in np.flatnonzero(~ends[..., 1].all(axis=1))]
    if loose:
        cause = "MSet() is" if model.expert.is_complete else "The set of a partly seen expert is"
        warnings.warn(
            f"{cause} not convex, so these are outer bounds: every reward lies within them, but "
            f"the ranges of {listing(loose)} may be narrower.",
            RelaxationWarning,
            stacklevel=2,
        )
    return 0.0 - ends[:, 0, 0], ends[:, 1, 0] + 0.0


def _ends(
    model: Model,
    terms: Sequence[Term],
    entries: Sequence[int],
    r_max: float | None,
    solver: str | None,
) -> list[tuple[float, bool]]:
    goals = (side * model.weights[entry] for entry in entries for side in (-1, 1))
    return [_maximum(model, goal, terms, r_max, solver) for goal in goals]


def _maximum(
    model: Model, goal: Any, terms: Sequence[Term], r_max: float | None, solver: str | None
) -> tuple[float, bool]:
    """An upper bound on the goal, and whether some reward attains it."""
    try:
        answer, is_exact = solving.solve_outer(model, goal, terms, solver)
    except UnboundedError:
        return np.inf, model.expert.is_complete
    bound, fixed = answer.value, []
    if model.expert.is_complete:
        return bound, is_exact
    with suppress(InputError):  # at a discount of 1, a loop may pay for ever
        if is_exact and answer.adopt(answer.following(answer.weights)) is None:
            return bound, True
    if r_max is not None:
        unseen = UnseenChoice(model, r_max)
        with suppress(SolverError):
            answer = solving.solve_convex_part(
                model, goal, [*terms, *unseen.constraints], solver, seconds=_SECONDS_PER_END
            )
            bound, fixed = min(bound, answer.value), taking(model, unseen.chosen(answer))
    with suppress(IRLError):  # binaries leak, so the end must be reached without them too
        reached = Run(model, goal, [*terms, *fixed], solver=solver).run().value
        return bound, reached >= bound - solving.TOLERANCE * max(1.0, abs(bound))
    return bound, False
