"""Rewards drawn at random from those that explain the expert."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import nnls

from irl_cvx.analysis.reward_set import solving
from irl_cvx.analysis.reward_set.planning import shortfalls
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
from irl_cvx.methods import LargestBall
from irl_cvx.methods.polytope import count_rows, require_dense_rows
from irl_cvx.model import Model
from irl_cvx.modeling.terms import Term, as_term, brief
from irl_cvx.objectives import Center, ExpertOptimal
from irl_cvx.run import Run

if TYPE_CHECKING:
    import pandas as pd

_WALKS_PER_JOB = 100
_MOST_WORK = 10**11
_MOST_WORK_BY_PLANNING = 2 * 10**8
_NEWTON_STEPS = 200
_POOR_MIXING = 0.4
_SHARE_WORTH_REJECTING = 0.05  # below this, a walk tests fewer points for each draw
_UNBOUNDED = "The set is unbounded, so no draw is uniform. Add Bounded(1)."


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
        self.model, self.steps, self.solver, self.batch = model, steps, solver, batch
        self.random = np.random.default_rng(seed)

    def draws(self, n: int, terms: Sequence[Term]) -> Draws:
        model = self.model
        self._require_little_work(n)
        if odd := solving.not_convex(model, terms):
            raise InputError(
                "sample_rewards takes only linear and other convex constraints, not "
                f"{brief(odd[0])}. For points of M, pass draws within Bounded(1) to project_to_m."
            )
        if not self._survey(terms, relaxed=True):
            terms = [*terms, *self._box(terms)]
            self._survey(terms, relaxed=True)
        found = self._draw(n, solving.partly_seen(model))
        if found is None and not model.is_complete and self._survey(terms, relaxed=False):
            warnings.warn(
                "The set is too thin to walk through, so actions were fixed in the states where "
                "the expert was not seen. Every draw makes the expert optimal, but they may cover "
                "only part of the set. If the expert is noisy, find_conflict shows it.",
                RelaxationWarning,
                stacklevel=4,
            )
            found = self._draw(n, [])
        if found is None:
            raise SolverError("The walks found no room within the constraints. Loosen them.")
        if found.correlation > _POOR_MIXING + 3 / np.sqrt(n):
            warnings.warn(
                f"The walks mixed poorly: after {found.steps:,} steps their correlation with "
                f"earlier points is {found.correlation:.2f}. Raise steps.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return found

    def _require_little_work(self, n: int) -> None:
        model = self.model
        require_count("n", n)
        if self.steps is not None:
            require_count("steps", self.steps)
        require_dense_rows(model, "sample_rewards")
        k, n_rows = model.features.n_features, count_rows(model)
        work = n * (self.steps or _usual_steps(k)) * (n_rows + 2 * k) / _MOST_WORK
        if not model.is_complete:
            work = max(work, (n + 200) * k**2 * n_rows / _MOST_WORK_BY_PLANNING)
        if work > 1:
            raise InputError(
                f"{n:,} walks among {k:,} weights and {n_rows:,} pairs are {work:.2g} times the "
                "limit of sample_rewards. Ask for fewer draws or steps, or use fewer features."
            )

    def _box(self, terms: Sequence[Term]) -> list[Term]:
        """Linear rows around a set that only curved constraints, or unseen states, bound."""
        model, given = self.model, [ExpertOptimal(), *terms]
        try:
            goals = (side * weight for side in (-1, 1) for weight in model.weights)
            ends = [solving.solve_outer(model, goal, given, self.solver)[0].value for goal in goals]
        except UnboundedError:
            raise UnboundedError(_UNBOUNDED) from None
        below, above = np.reshape(ends, (2, -1))
        margin = 1e-3 * np.max(below + above)  # so that the box adds no flat direction
        return [as_term(model.weights >= -below - margin), as_term(model.weights <= above + margin)]

    def _survey(self, terms: Sequence[Term], *, relaxed: bool) -> bool:
        """Find coordinates in which the polytope is round. Say whether it is bounded."""
        run = Run(self.model, Center(), terms, solver=self.solver, relaxed=relaxed)
        run.expand()
        (ball,) = run.methods(LargestBall)
        answer = run.run()
        polytope = self.polytope = ball.polytope
        is_wall = polytope.widths > 0
        widths = polytope.widths[is_wall]
        walls = polytope.rows[is_wall] @ polytope.basis / widths[:, None]
        if ball.box or not _is_bounded(walls):
            return False
        # A row too faint for the solver to see may cut the ball, by less than the tolerance.
        slacks = (polytope.rows @ answer.weights + polytope.offsets)[is_wall]
        room = np.maximum(slacks / widths, answer.value)
        middle, axes = _rounding(walls, room) if walls.size else (np.zeros(0), np.zeros((0, 0)))
        self.walls, self.room = walls @ axes, room + walls @ middle
        self.origin, self.axes = answer.weights + polytope.basis @ middle, polytope.basis @ axes
        return True

    def _weights(self, points: Floats) -> Floats:
        return np.asarray(self.origin + points @ self.axes.T)

    def _draw(self, n: int, planned: Sequence[Any]) -> Draws | None:
        """Draws that also meet the curved constraints, and explain the `planned` parts."""
        names, dimension = self.model.features.names, self.axes.shape[1]
        steps = self.steps or _usual_steps(dimension)

        def excess(points: Floats) -> Floats:
            weights = self._weights(points)
            total = sum((shortfalls(part, weights) for part in planned), np.zeros(len(points)))
            curved = [self.polytope.excess(w) for w in weights] if self.polytope.curved else 0.0
            return np.asarray(total + curved)

        if not dimension:
            is_inside = not planned or not excess(np.zeros((1, 0))).any()
            return Draws(np.tile(self.origin, (n, 1)), names, 0, 0.0) if is_inside else None
        if not (planned or self.polytope.curved):
            half_way, ends = self._walks(n, steps)
            return Draws(self._weights(ends), names, steps, correlation(half_way, ends))
        half_way, first = self._walks(max(200, 10 * dimension), steps)
        excesses = excess(first)
        if (share := np.mean(excesses == 0)) >= _SHARE_WORTH_REJECTING:
            kept = first[excesses == 0]
            while len(kept) < n:
                more = self._walks(int(1.1 * (n - len(kept)) / share) + 10, steps)[1]
                kept = np.vstack([kept, more[excess(more) == 0]])
            return Draws(self._weights(kept[:n]), names, steps, correlation(half_way, first))
        with progress_bar("Walks", self.batch["progress"]) as advance:
            population = Population(
                first, excesses, self.walls, self.room, excess, self.random, advance
            )
            if not population.enter():
                return None
            taken, left = population.spread(n, steps, may_stop=self.steps is None)
        return Draws(self._weights(population.points[:n]), names, taken, left)

    def _walks(self, n: int, steps: int) -> Floats:
        sizes = np.diff([*range(0, n, _WALKS_PER_JOB), n])
        randoms = zip(sizes, self.random.spawn(len(sizes)), strict=True)
        jobs = [(self.walls, self.room, steps, size, random) for size, random in randoms]
        return np.concatenate(list(run_batch(_walk, jobs, title="Walks", **self.batch)), axis=1)


def _usual_steps(dimension: int) -> int:
    return 200 + 4 * dimension**2


def _is_bounded(walls: Floats) -> bool:
    """Whether the normals span the space, and cancel in some combination that uses them all."""
    if not walls.size:
        return not walls.shape[1]
    spans = np.linalg.matrix_rank(walls) == walls.shape[1]
    return bool(spans and nnls(walls.T, -walls.mean(axis=0), maxiter=50 * len(walls))[1] < 1e-10)


def _rounding(walls: Floats, room: Floats) -> tuple[Floats, Floats]:
    """The analytic centre of ``walls @ x + room >= 0``, and the axes of its inner ellipsoid."""
    point = np.zeros(walls.shape[1])
    for _ in range(_NEWTON_STEPS):
        left, singular, right = np.linalg.svd(
            walls / (room + walls @ point)[:, None], full_matrices=False
        )
        axes, step = right.T / singular, left.sum(axis=0)
        if np.linalg.norm(step) < 1e-3:
            break
        point += axes @ step / (1 + np.linalg.norm(step))
    return point, axes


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
