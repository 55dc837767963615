"""Rewards drawn at random from those that explain the expert."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from irl_cvx.analysis.reward_set.planning import planned
from irl_cvx.analysis.reward_set.solving import Programs, optimal_within
from irl_cvx.analysis.reward_set.splitting import Population, correlation
from irl_cvx.batches import run_batch
from irl_cvx.display.progress import progress_bar
from irl_cvx.errors import (
    ConvergenceWarning,
    InputError,
    RelaxationWarning,
    SolverError,
    UnboundedError,
)
from irl_cvx.mdp.arrays import Floats, Seed, require_count
from irl_cvx.mdp.limits import MOST_OPERATIONS, MOST_PLANNED_ENTRIES
from irl_cvx.methods.completions import inequalities, partly_seen
from irl_cvx.methods.polytope import Polytope, count_rows, require_dense_rows
from irl_cvx.model import Model
from irl_cvx.modeling.terms import Term, brief
from irl_cvx.plugin import Run
from irl_cvx.tolerances import ROUNDING, TOLERANCE

if TYPE_CHECKING:
    import pandas as pd

_WALKS_PER_JOB = 100
ENOUGH_DRAWS = 200  # so that a share of them, or a correlation, means something
_SHARE_WORTH_REJECTING = 0.05  # below this, a walk tests fewer points for each draw


@dataclass(frozen=True, eq=False)
class Draws:
    """What `RewardSet.sample` returns.

    Attributes
    ----------
    weights : ndarray, shape (n, k)
    names : sequence
    steps : int
        The length of each draw's walk.
    correlation : float
        The largest correlation, in any coordinate, between where the walks ended and where they
        were earlier. Near 0 they have mixed, and near 1 they have hardly moved.
    """

    weights: Floats
    names: Sequence[Any]
    steps: int
    correlation: float

    def to_frame(self) -> pd.DataFrame:
        """The weights, with a column for each feature."""
        import pandas as pd

        return pd.DataFrame(self.weights, columns=pd.Index(list(self.names), tupleize_cols=False))


class Sampler:
    """Draws from a polytope, thinned to the rest of the set where that is not all of it."""

    def __init__(
        self, model: Model, steps: int | None, seed: Seed, solver: str | None, **batch: Any
    ) -> None:
        self.model, self.steps, self.batch = model, steps, batch
        self.programs, self.random = Programs(model, solver), np.random.default_rng(seed)

    def draws(self, n: int, terms: Sequence[Term], slack: float) -> Draws:
        self._require_little_work(n)
        if odd := self.programs.not_convex(terms):
            raise InputError(
                "sample_rewards takes only linear and other convex constraints, not "
                f"{brief(odd[0])}. For points of M, pass draws within Bounded(1) to project_to_m."
            )
        found = self._draw(n, self._polytope(terms, slack, complete=False))
        if found is None and partly_seen(self.model) and not slack:
            warnings.warn(
                "The set is too thin to walk through, so actions were fixed in the states where "
                "the expert was not seen. Every draw makes the expert optimal, but they may cover "
                "only part of the set. If the expert is noisy, find_conflict shows it.",
                RelaxationWarning,
                stacklevel=5,
            )
            found = self._draw(n, self._polytope(terms, slack, complete=True))
        if found is None:
            raise SolverError(
                "The walks found no room in the set. Loosen the constraints, or see find_conflict."
            )
        if found.correlation > 0.4 + 3 / np.sqrt(n):
            warnings.warn(
                f"The walks mixed poorly: after {found.steps:,} steps their correlation with "
                f"earlier points is {found.correlation:.2f}. Raise steps.",
                ConvergenceWarning,
                stacklevel=5,
            )
        return found

    def _require_little_work(self, n: int) -> None:
        require_count("n", n)
        require_count("steps", 1 if self.steps is None else self.steps)
        require_dense_rows(self.model, "sample_rewards")
        k, n_rows = self.model.features.n_features, count_rows(self.model)
        work = n * (self.steps or _usual_steps(k)) * (n_rows + 2 * k) / MOST_OPERATIONS
        if not self.model.margin_map.is_linear:  # each step plans some five times
            work = max(work, 5 * (n + ENOUGH_DRAWS) * k**2 * n_rows / MOST_PLANNED_ENTRIES)
        if work > 1:
            raise InputError(
                f"{n:,} walks among {k:,} weights and {n_rows:,} pairs are {work:.2g} times the "
                "limit of sample_rewards. Ask for fewer draws or steps, or use fewer features."
            )

    def _polytope(self, terms: Sequence[Term], slack: float, *, complete: bool) -> Polytope:
        """The linear part of the set, bounded, in coordinates that make it round."""
        model, weights, given = self.model, self.model.weights, [optimal_within(slack), *terms]
        # Tangents and unseen actions come from a reward that gives the expert many leads.
        goal, has_choice = 0, (complete or model.margin_map.is_concave) and len(model.rivals)
        if has_choice:
            goal = cp.sum(cp.minimum(model.margins, 0.01 * model.features.unit))
        near = (self.programs.inner if complete else self.programs.convex_part)(goal, given).weights
        constraints = Run(model, 0 * weights[0], terms, whole=True).build().constraints
        polytope = Polytope(model, constraints, near, complete=complete, slack=slack).round(near)
        if polytope.is_bounded:
            return polytope
        try:  # curved constraints, or the rows that were left out, may still bound the set
            below, above = self.programs.ranges(given)
        except UnboundedError:
            message = "The set is unbounded, so no draw is uniform. Add Bounded(1)."
            raise UnboundedError(message) from None
        # With room to spare, so that the box adds no flat direction.
        spare = 1e-3 * (below + above) + TOLERANCE * np.max(below + above)
        constraints += [weights >= -below - spare, weights <= above + spare]
        return Polytope(model, constraints, near, complete=complete, slack=slack).round(near)

    def _draw(self, n: int, polytope: Polytope) -> Draws | None:
        """Draws that also meet the curved constraints, and the margins that are not linear."""
        names, dimension = self.model.features.names, polytope.axes.shape[1]
        steps = self.steps or _usual_steps(dimension)
        members = inequalities(self.model, polytope.completion).members
        others = [each for each in members if not each.is_linear]

        def weights(points: Floats) -> Floats:
            return np.asarray(polytope.origin + points @ polytope.axes.T)

        def excess(points: Floats) -> Floats:
            total = np.array([polytope.excess(w) for w in weights(points)])
            for margins, scales in (
                planned(each, weights(points).T, polytope.slack) for each in others
            ):
                total += np.maximum(-margins.min(axis=0, initial=0) / scales - ROUNDING, 0.0)
            return total

        if not dimension:
            is_inside = not others or not excess(np.zeros((1, 0))).any()
            return Draws(weights(np.zeros((n, 0))), names, 0, 0.0) if is_inside else None
        n_first = max(ENOUGH_DRAWS, 10 * dimension) if others or polytope.curved else n
        half_way, first = self._walks(polytope, n_first, steps)
        excesses = excess(first)
        if (share := np.mean(excesses == 0)) >= _SHARE_WORTH_REJECTING:
            kept = first[excesses == 0]
            while len(kept) < n:
                more = self._walks(polytope, int(1.1 * (n - len(kept)) / share) + 10, steps)[1]
                kept = np.vstack([kept, more[excess(more) == 0]])
            return Draws(weights(kept[:n]), names, steps, correlation(half_way, first))
        with progress_bar("Walks", self.batch["progress"]) as advance:
            population = Population(first, excesses, polytope, excess, self.random, advance)
            if not population.enter():
                return None
            taken, left = population.spread(n, steps, may_stop=self.steps is None)
        return Draws(weights(population.points[:n]), names, taken, left)

    def _walks(self, polytope: Polytope, n: int, steps: int) -> Floats:
        sizes = np.diff([*range(0, n, _WALKS_PER_JOB), n])
        randoms = zip(sizes, self.random.spawn(len(sizes)), strict=True)
        jobs = [(polytope.walls, polytope.room, steps, size, random) for size, random in randoms]
        return np.concatenate(list(run_batch(_walk, jobs, title="Walks", **self.batch)), axis=1)


def _usual_steps(dimension: int) -> int:
    return 200 + 4 * dimension**2


def _walk(walls: Floats, room: Floats, steps: int, n: int, random: np.random.Generator) -> Floats:
    """`n` walks from 0, each step to a uniform point of the chord along the next axis.

    Gives where they were half way, and where they ended.
    """
    points, slacks = np.zeros((n, walls.shape[1])), np.tile(room, (n, 1))
    slopes = np.ascontiguousarray(walls.T)
    for step in range(steps):
        if step == steps // 2:
            half_way = points.copy()
        axis = step % len(slopes)
        rates = slopes[axis] / slacks
        moves = random.uniform(-1 / rates.max(axis=1), -1 / rates.min(axis=1))
        points[:, axis] += moves
        slacks += moves[:, None] * slopes[axis]
    return np.array([half_way, points])
