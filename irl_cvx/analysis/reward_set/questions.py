"""The common questions about the set of rewards, each in one call."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from irl_cvx.analysis.reward_set import solving
from irl_cvx.analysis.reward_set.conflicts import Conflict
from irl_cvx.analysis.reward_set.whole import RewardSet
from irl_cvx.errors import RelaxationWarning
from irl_cvx.mdp.arrays import Floats, Seed, listing
from irl_cvx.model import Model
from irl_cvx.objectives import Bounded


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

    Each end is attained, or infinite. Two sets are not convex: that of an expert seen in only some
    states, and `MSet`. Small, bounded cases of them are settled by mixed-integer LP, and the first
    also by branch and bound if there are few features. An end that is not shown to be attained is
    an outer bound, which still holds every such reward, and a `RelaxationWarning` names its weight,
    with the inner range that rewards are known to reach.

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
    if isinstance(entries, Iterable) and not isinstance(entries, str):
        entries = list(entries)
    rewards = RewardSet(model, constraints, solver=solver)
    found = rewards.bounds(entries=entries, n_jobs=n_jobs, progress=progress)
    names = list(rewards.names if entries is None else entries)
    loose = np.flatnonzero((found.lower != found.inner_lower) | (found.upper != found.inner_upper))
    if len(loose):
        unseen = solving.partly_seen(model)
        cause = f"The set of {solving.who(model, unseen)}, who was partly seen," if unseen else "M"
        inner = [f"{found.inner_lower[at]:.4g} to {found.inner_upper[at]:.4g}" for at in loose]
        warnings.warn(
            f"{cause} is not convex, so these are outer bounds: every reward lies within them, but "
            f"the ranges of {listing([repr(names[at]) for at in loose])} may be narrower. Rewards "
            f"were found that reach {listing(inner).replace('nan', 'unknown')}.",
            RelaxationWarning,
            stacklevel=2,
        )
    return found.lower, found.upper


def sample_rewards(
    model: Model,
    n: int,
    constraints: Any = (),
    *,
    steps: int | None = None,
    seed: Seed = None,
    solver: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Floats:
    """Draw weights, close to uniformly, from those that make the expert optimal.

    Each is the end of its own hit-and-run walk, in coordinates that make the set round, and within
    the set if that is flat. ``model.features.reward(weights)`` is its reward.

    For an expert seen in only some states the set is a union of cones, and the walks cross all
    of them, testing each point by planning. A `ConvergenceWarning` says if they mixed poorly, and
    `RewardSet.sample` gives the figure.

    Parameters
    ----------
    model : Model
    n : int
    constraints : sequence
        Convex constraints that bound the weights. By default, ``Bounded(1)``.
    steps : int, optional
        The length of each walk. By default ``200 + 4 d^2``, for a set of dimension d. Walks
        that must test their points stop sooner if they have mixed.
    seed : int or Generator, optional
        The draws do not depend on `n_jobs`.
    solver : str, optional
        For the LP that finds a first point.
    n_jobs : int, optional
        joblib's workers.
    progress : bool, optional

    Returns
    -------
    ndarray, shape (n, k)
    """
    rewards = RewardSet(model, solving.as_terms(constraints) or Bounded(), solver=solver)
    return rewards.sample(n, steps=steps, seed=seed, n_jobs=n_jobs, progress=progress).weights


def unidentified_directions(model: Model) -> list[dict[Hashable, float]]:
    """A basis of the directions d for which ``w + t d`` has the margins of w, for every w and t.

    They come from constants, potential shaping, collinear features and states that no decision
    leads to. It takes one dense singular value decomposition.

    For an expert seen in only some states, these are the directions that change no choice in any
    state that can follow those. Each is truly unidentified. If unseen states can follow, there may
    be more, and a `RelaxationWarning` says so.

    Returns
    -------
    list of dict
        Each maps feature names to their non-zero coefficients, the largest of which is 1. Each
        direction has a feature that no other has.
    """
    return RewardSet(model).unidentified_directions()


def find_conflict(
    model: Model, constraints: Any = (), *, solver: str | None = None, progress: bool | None = None
) -> Conflict | None:
    """A few of the expert's decisions and the constraints that contradict each other.

    It explains an `InfeasibleError`, or why only degenerate rewards are left. Without any one of
    its decisions the conflict is gone, but others may remain. It takes a few LPs per member, each
    of which depends on the last.

    A conflict is always real. For an expert seen in only some states it is sought in a relaxation,
    and then by mixed-integer LP if the problem is small. If neither a conflict nor a reward is
    found, a `RelaxationWarning` says so.

    Parameters
    ----------
    model : Model
    constraints : sequence
        As for `Model.solve`, `MSet` included.
    solver : str, optional
    progress : bool, optional

    Returns
    -------
    Conflict or None
        None if a reward that is not degenerate explains the expert and meets the constraints.
    """
    return RewardSet(model, constraints, solver=solver).conflict(progress=progress)
