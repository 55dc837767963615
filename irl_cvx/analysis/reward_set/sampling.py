"""Rewards drawn at random from those that explain the expert."""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import nnls

from irl_cvx.analysis.reward_set import solving
from irl_cvx.batches import run_batch
from irl_cvx.errors import InputError, RelaxationWarning, UnboundedError
from irl_cvx.mdp.arrays import Floats, Seed, require_count
from irl_cvx.methods import LargestBall
from irl_cvx.methods.polytope import require_dense_rows
from irl_cvx.model import Model
from irl_cvx.modeling.terms import brief
from irl_cvx.objectives import Bounded, Center
from irl_cvx.run import Run

_WALKS_PER_JOB = 100
_MOST_WORK = 10**11
_NEWTON_STEPS = 200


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

    For an expert seen in only some states, every draw makes the expert optimal, but all share the
    same best actions in the other states. They cover part of the set, and a `RelaxationWarning`
    says so.

    Parameters
    ----------
    model : Model
    n : int
    constraints : sequence
        Linear constraints that bound the weights. By default, ``Bounded(1)``.
    steps : int, optional
        The length of each walk. By default ``200 + 4 d^2``, for a set of dimension d.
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
    require_count("n", n)
    if steps is not None:
        require_count("steps", steps)
    require_dense_rows(model, "sample_rewards")
    n_weights = model.features.n_features
    work = n * (steps or _usual_steps(n_weights)) * (model.mdp.n_pairs + 2 * n_weights)
    if work > _MOST_WORK:
        raise InputError(
            f"{n:,} walks among {n_weights:,} weights and {model.mdp.n_pairs:,} pairs are "
            f"{work / _MOST_WORK:.2g} times the limit of sample_rewards. Ask for fewer draws or "
            "steps, or use fewer features."
        )
    run = Run(model, Center(), solving.as_terms(constraints) or Bounded(), solver=solver)
    run.expand()
    (ball,) = run.methods(LargestBall)
    if ball.polytope.curved:
        raise InputError(
            f"sample_rewards takes only linear constraints, not {brief(ball.polytope.curved[0])}. "
            "Bound the weights with Bounded(1). For points of M, pass draws to project_to_m."
        )
    answer = run.run()
    polytope, centre = ball.polytope, answer.weights
    is_wall = polytope.widths > 0
    widths = polytope.widths[is_wall]
    walls = polytope.rows[is_wall] @ polytope.basis / widths[:, None]
    if ball.box or not _is_bounded(walls):
        raise UnboundedError("The set is unbounded, so no draw is uniform. Add Bounded(1).")
    if not model.expert.is_complete:
        warnings.warn(
            "Actions were fixed in the states where the expert was not seen. Every draw makes the "
            "expert optimal, but they cover only part of the set.",
            RelaxationWarning,
            stacklevel=2,
        )
    if not walls.size:
        return np.tile(centre, (n, 1))
    # A row too faint for the solver to see may cut the ball, by less than the tolerance.
    room = np.maximum((polytope.rows @ centre + polytope.offsets)[is_wall] / widths, answer.value)
    middle, axes = _rounding(walls, room)
    sizes = np.diff([*range(0, n, _WALKS_PER_JOB), n])
    shape = walls @ axes, room + walls @ middle, steps or _usual_steps(len(middle))
    randoms = np.random.default_rng(seed).spawn(len(sizes))
    jobs = [(*shape, size, random) for size, random in zip(sizes, randoms, strict=True)]
    ends = np.vstack(list(run_batch(_walk, jobs, title="Walks", n_jobs=n_jobs, progress=progress)))
    return np.asarray(centre + (middle + ends @ axes.T) @ polytope.basis.T)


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
    """`n` walks from 0, each step to a uniform point of the chord along the next axis."""
    points, slacks = np.zeros((n, walls.shape[1])), np.tile(room, (n, 1))
    slopes = np.ascontiguousarray(walls.T)
    for step in range(steps):
        axis = step % len(slopes)
        rates = slopes[axis] / slacks
        moves = random.uniform(-1 / rates.max(axis=1), -1 / rates.min(axis=1))
        points[:, axis] += moves
        slacks += moves[:, None] * slopes[axis]
    return points
