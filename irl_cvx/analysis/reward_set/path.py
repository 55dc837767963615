"""Ng and Russell's answer over a range of penalties."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from irl_cvx.analysis.reward_set import solving
from irl_cvx.batches import run_batch
from irl_cvx.display.progress import progress_bar
from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, as_floats, require_number
from irl_cvx.methods.precedents import Precedent, hand_to, left_by
from irl_cvx.model import Model
from irl_cvx.modeling.terms import Term
from irl_cvx.objectives import L1, Margin, MarginL1
from irl_cvx.run import Run
from irl_cvx_objectives.margin import papers_unit

_N_PENALTIES = 20
_SAME_VALUE = solving.TOLERANCE / 10


class _Point(NamedTuple):
    weights: Floats
    value: float
    is_best: bool
    precedents: list[Precedent]


_Task = tuple[float, list[Precedent]]  # a penalty, and what the nearest solved ones left


@dataclass(frozen=True, eq=False, kw_only=True)
class L1Path:
    """What `l1_path` returns, in the units of `MarginL1`.

    Attributes
    ----------
    penalties : ndarray, shape (n,)
    weights : ndarray, shape (n, k)
    values : ndarray, shape (n,)
    l1_max : float
        The penalty above which the reward vanishes, if there are no constraints.
    optimality : {"global", "local"}
        ``"local"`` if a value, or `l1_max`, may be too low: for an expert seen in only some
        states, or under `MSet`. Every reward truly makes the expert optimal in either case.
    """

    penalties: Floats
    weights: Floats
    values: Floats
    l1_max: float
    optimality: Literal["global", "local"]


def l1_path(
    model: Model,
    penalties: ArrayLike | None = None,
    *,
    constraints: Any = (),
    r_max: float = 1.0,
    solver: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> L1Path:
    """Solve ``MarginL1(l1)`` for each penalty: at most one LP each, and one for ``l1_max``.

    Parameters
    ----------
    model : Model
    penalties : array_like, optional
        By default, 20 evenly spaced from 0 to 1.05 ``l1_max``, where the reward is 0.
    constraints : sequence
        As for `Model.solve`. Workers take only terms and functions.
    r_max : float
    solver : str, optional
    n_jobs : int, optional
        joblib's workers.
    progress : bool, optional
    """
    model.require_actions("l1_path")
    require_number("r_max", r_max, strict=True)
    given = None if penalties is None else as_floats(penalties, "penalties")
    if given is not None and not (given.ndim == 1 and given.size and np.all(given >= 0)):
        raise InputError("penalties must be a list of numbers, none of them negative.")
    n_programs = _N_PENALTIES if given is None else len(given)
    solving.require_few_programs(model, n_programs, "l1_path", "Give fewer penalties.")
    run = Run(model, Margin() / papers_unit(model), [L1() <= 1], solver=solver)
    threshold = run.run()
    l1_max = threshold.value if threshold.value > run.tolerance * threshold.unit else 0.0
    grid = np.linspace(0, 1.05 * l1_max or 1.0, _N_PENALTIES) if given is None else given
    distinct, places = np.unique(grid, return_inverse=True)

    def solve(tasks: list[_Task]) -> Iterator[_Point]:
        shares = solving.share_out(model, constraints, tasks, n_jobs)
        jobs = [(*share, r_max, solver) for share in shares]
        for batch in run_batch(_points, jobs, title="", n_jobs=n_jobs, progress=False):
            yield from batch

    points: dict[int, _Point] = {}
    with progress_bar("Penalties", progress, len(distinct)) as advance:
        for place, point in _bisect(distinct, solve):
            points[place] = point
            advance("")
    weights, values, are_best, _ = zip(*(points[place] for place in places), strict=True)
    return L1Path(
        penalties=grid,
        weights=np.array(weights),
        values=np.array(values),
        l1_max=l1_max,
        optimality="global" if run.is_best(threshold) and all(are_best) else "local",
    )


def _bisect(
    penalties: Floats, solve: Callable[[list[_Task]], Iterator[_Point]]
) -> Iterator[tuple[int, _Point]]:
    """The best value is convex in the penalty, so a reward best at two is best between them."""
    solved: dict[int, _Point] = {}
    gaps = [(0, len(penalties) - 1)]
    wanted: dict[int, list[Precedent]] = {0: [], len(penalties) - 1: []}
    while wanted:
        tasks = [(float(penalties[place]), known) for place, known in wanted.items()]
        for place, point in zip(wanted, solve(tasks), strict=True):
            solved[place] = point
            yield place, point
        wide, gaps, wanted = [(low, high) for low, high in gaps if high > low + 1], [], {}
        for low, high in wide:
            left, right = solved[low], solved[high]
            line = right.value + (penalties[high] - penalties) * np.abs(right.weights).sum()
            gain = abs(left.value) + penalties[low] * np.abs(left.weights).sum()
            if left.is_best and right.is_best and left.value - line[low] <= _SAME_VALUE * gain:
                yield from ((n, right._replace(value=line[n])) for n in range(low + 1, high))
            else:
                middle = (low + high) // 2
                wanted[middle] = [*left.precedents, *right.precedents]
                gaps += [(low, middle), (middle, high)]


def _points(
    model: Model, terms: Sequence[Term], tasks: Sequence[_Task], r_max: float, solver: str | None
) -> list[_Point]:
    points = []
    for penalty, precedents in tasks:
        run = Run(model, MarginL1(penalty, r_max=r_max), terms, solver=solver)
        hand_to(run, precedents)
        answer = run.run()
        points.append(_Point(answer.weights, answer.value, run.is_best(answer), left_by(run)))
    return points
