"""The lowest of very many returns, stated through the few rewards that give it."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InputError, RelaxationWarning, SolverError, UnboundedError
from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.mdp.labels import Labels
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.occupancies import Occupancies
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece

_FEWEST_ENTRIES_WORTH_ROUNDS = 500
_SPARE_ENTRIES = 30
_ROUGH_ROUNDS = 6
_MOST_REWARDS = 2000
_RANDOM_STARTS = 8
_LARGER_SET = (
    "The set of rewards is not convex, so the policy was guarded against a larger one. The "
    "guarantee holds, but a better one may exist."
)


class Lowest(NamedTuple):
    """A `bound` below ``direction @ w`` on a set, and the `weights` that give it.

    If not `is_exact`, those lie in a relaxation of the set, and the true minimum may be higher.
    """

    bound: float
    weights: Floats
    is_exact: bool


@runtime_checkable
class WeightSet(Protocol):
    """What an adversary needs of a `RewardSet`."""

    @property
    def names(self) -> Labels: ...

    def lowest(self, direction: Any, *, solver: Any = None) -> Lowest: ...


def lowest_return(
    model: Occupancies, rewards: Any, gain: cp.Expression, *, less_best: bool = False
) -> Method:
    """``min over w in rewards of w . gain``, as a value.

    Parameters
    ----------
    model : PolicyModel
    rewards : array_like of shape (n, k), DataFrame or RewardSet
    gain : cvxpy.Expression, shape (k,)
    less_best : bool
        Whether the best return under each w is subtracted.
    """
    if isinstance(rewards, WeightSet):
        return (_Regret if less_best else _Adversary)(model, rewards, gain)
    draws = model.read_draws(rewards)
    best = np.array([model.best_return(w) for w in draws]) if less_best else 0.0
    return MeanOfLowest(draws, gain, 1, less=best)


class MeanOfLowest(Method):
    """The mean of the `count` lowest entries of ``draws @ gain - less``, as a value.

    A fraction of an entry may count. Of many entries, only those near the bottom are stated.

    Parameters
    ----------
    draws : ndarray, shape (n, k)
    gain : cvxpy.Expression, shape (k,)
    count : float
    less : float or ndarray, shape (n,)
    """

    is_one_program = True

    def __init__(
        self, draws: Floats, gain: cp.Expression, count: float, *, less: Floats | float = 0.0
    ) -> None:
        self.draws, self.gain, self.less = draws, gain, np.broadcast_to(less, len(draws))
        self.count = float(np.clip(round(count, 9), 1, len(draws)))

    def start(self) -> None:
        n, self.batch = len(self.draws), int(1.2 * self.count) + _SPARE_ENTRIES
        is_worthwhile = n >= max(_FEWEST_ENTRIES_WORTH_ROUNDS, 4 * self.batch)
        self.rows = np.arange(self.batch if is_worthwhile and not self.loop.whole else n)

    def build(self) -> Piece:
        stated = self.draws[self.rows] @ self.gain - self.less[self.rows]
        if self.count == 1:
            return cp.min(stated)
        if self.count == stated.size:
            return cp.mean(stated)
        return cp.sum_smallest(stated, self.count) / self.count

    def _mean(self, entries: Floats) -> float:
        shares = np.clip(self.count - np.arange(len(entries)), 0, 1)
        return float(shares @ np.sort(entries) / self.count)

    def refine(self, answer: Answer) -> bool:
        entries = self.draws @ answer.evaluate(self.gain) - self.less
        excess = self._mean(entries[self.rows]) - self._mean(entries)
        is_wrong, lowest = excess > 1e-12 * largest(entries), np.argsort(entries)[: self.batch]
        # Early answers are rough, and their rows would slow every later round.
        if len(self.loop.history) <= _ROUGH_ROUNDS and len(self.rows) < len(entries):
            self.rows = lowest
        elif is_wrong:
            self.rows = np.union1d(self.rows, lowest)
        return bool(is_wrong)

    def report(self, answer: Answer) -> Report:
        entries = self.draws @ answer.evaluate(self.gain) - self.less
        return Report(value=self._mean(entries), details={"returns": entries})


class _Adversary(Method):
    """The least over the rewards found so far. Each round adds the worst for the last policy."""

    def __init__(self, model: Occupancies, rewards: WeightSet, gain: cp.Expression) -> None:
        self.model, self.rewards, self.gain = model, rewards, gain
        self.order = model.order_of(rewards.names)

    def start(self) -> None:
        self.found: list[Floats] = []
        self.offsets: list[float] = []
        self.is_exact = True  # whether every reward so far truly lies in the set
        # An unbounded set has no end along a random direction, or else along its opposite.
        probe = np.random.default_rng(0).standard_normal(len(self.order))
        for direction in (probe, -probe):
            self._add(self._lowest(direction).weights)

    def _add(self, weights: Floats) -> None:
        self.found.append(weights)
        self.offsets.append(0.0)

    def _lowest(self, direction: Floats) -> Lowest:
        self.loop.check_clock()
        try:
            found = self.rewards.lowest(direction[np.argsort(self.order)], solver=self.loop.solver)
        except UnboundedError:
            raise UnboundedError(
                "The set of rewards is unbounded, so it has no worst case. Give it a constraint "
                "such as Bounded(1)."
            ) from None
        self.is_exact &= found.is_exact
        return found._replace(weights=found.weights[self.order])

    def build(self) -> Piece:
        return cp.min(np.array(self.found) @ self.gain - np.array(self.offsets))

    def _stated(self, gain: Floats) -> Floats:
        return np.asarray(np.array(self.found) @ gain - self.offsets)

    def _negligible(self, answer: Answer) -> float:
        mu = answer.evaluate(self.model.feature_expectations)
        return self.loop.tolerance / 10 * largest(np.abs(self.found) @ np.abs(mu))

    def _search(self, gain: Floats, enough: float) -> None:
        """Add a reward that gives less than `enough`, if one is found."""
        weights = self._lowest(gain).weights
        if weights @ gain < enough:
            self._add(weights)

    def refine(self, answer: Answer) -> bool:
        gain = answer.evaluate(self.gain)
        enough = self._stated(gain).min() - self._negligible(answer)
        self._search(gain, enough)
        if len(self.found) > _MOST_REWARDS:
            raise SolverError(
                f"{self} did not settle after {_MOST_REWARDS:,} rewards. Use fewer features, or "
                "draws from sample_rewards."
            )
        return bool(self._stated(gain).min() < enough)

    def report(self, answer: Answer) -> Report:
        worst = self._lowest(answer.evaluate(self.gain))
        return Report(
            value=worst.bound,
            figures={"guarantee": worst.bound},
            details={"worst_weights": worst.weights},
            headline=[f"No reward in the set gives less than {_shown(worst.bound, answer)}."],
            warnings=[] if self.is_exact else [RelaxationWarning(_LARGER_SET)],
            is_local=not self.is_exact,
        )


class _Regret(_Adversary):
    """The worst regret maximises a convex function, so it is climbed to from several starts."""

    def start(self) -> None:
        self.best: list[Floats] = []
        super().start()
        k = len(self.order)
        ends = [self._lowest(side * axis) for side in (1, -1) for axis in np.eye(k)]
        starts = map(self._lowest, np.random.default_rng(1).standard_normal((_RANDOM_STARTS, k)))
        for end in (*ends, *starts):
            self._add(end.weights)
        # The best return is at most the sum of each feature's own, and each of those lies below
        # its chord across that weight's range. This gives a plane above the best return.
        low, high = np.array([end.bound for end in ends]).reshape(2, k) * [[1], [-1]]
        try:
            at_low, at_high = (
                np.array([self.model.best_return(w) for w in np.diag(end)]) for end in (low, high)
            )
        except InputError:  # at a discount of 1, one feature alone may pay for ever
            self.slope, self.height = np.zeros(k), np.inf
            return
        self.slope = (at_high - at_low) / np.where(high > low, high - low, np.inf)
        self.height = float(np.sum(at_low - self.slope * low))

    def _add(self, weights: Floats) -> None:
        if not any(np.allclose(weights, other, rtol=1e-9, atol=0) for other in self.found):
            self.found.append(weights)
            self.best.append(self.model.best_for(weights).mu)
            self.offsets.append(float(weights @ self.best[-1]))

    def _search(self, gain: Floats, enough: float) -> None:
        """From each plan that is known, find the reward under which it leads most, and replan."""
        tried: set[bytes] = set()
        for at in np.argsort(self._stated(gain)):
            mu = self.best[at]
            while (key := mu.tobytes()) not in tried:
                tried.add(key)
                weights = self._lowest(gain - mu).weights
                mu = self.model.best_for(weights).mu
                if weights @ (gain - mu) < enough:
                    return self._add(weights)
        return None

    def report(self, answer: Answer) -> Report:
        gain = answer.evaluate(self.gain)
        stated = self._stated(gain)
        least = -float(stated.min())
        most = max(self.height - self._lowest(gain - self.slope).bound, least)
        return Report(
            figures={"regret_found": least, "regret_bound": most},
            details={"worst_weights": self.found[int(stated.argmin())]},
            headline=[
                f"The largest regret found is {_shown(least, answer)}, and none is above "
                f"{_shown(most, answer)}."
            ],
            warnings=[] if self.is_exact else [RelaxationWarning(_LARGER_SET)],
            is_local=not self.is_exact or most > least + 10 * self._negligible(answer),
        )


def _shown(value: float, answer: Answer) -> str:
    return f"{np.round(value / answer.unit, 6) * answer.unit + 0.0:.6g}"
