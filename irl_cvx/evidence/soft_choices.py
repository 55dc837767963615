"""The likelihood of a soft-optimal expert's choices, with or without a horizon."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy

from irl_cvx.evidence.smooth import Fit, LogLikelihood, SparseCurvature
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, Sparse, gram
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.limits import ENTRY_BYTES, MOST_DENSE_WEIGHTS, require_room, room_for
from irl_cvx.mdp.policies import normalise, state_totals
from irl_cvx.mdp.process import MDP
from irl_cvx.mdp.trajectories import Trajectories

_SURELY_SEEN = 5.0  # a choice expected so often goes unseen less than 1% of the time


class SoftChoices(LogLikelihood):
    """``sum N(s, a) log pi(a | s)`` for the soft-optimal pi.

    `counts` has an entry for each pair of the `process`: the features' MDP, within any horizon.
    """

    def __init__(
        self, features: Features, process: MDP, counts: Floats, steps: Trajectories | None = None
    ) -> None:
        self.features, self.sizes, self._steps = features, features.sizes, steps
        self.ids = steps.ids if steps else None
        self.process, self.seen = process, np.flatnonzero(counts)
        self.count(counts[self.seen])

    def count(self, repeats: Floats) -> None:
        """Take the pairs that were seen to have been chosen so often."""
        self.repeats, self.n_choices = repeats, float(repeats.sum())
        self.counts: Floats = np.bincount(self.seen, repeats, self.process.n_pairs)  # type: ignore[assignment]

    @property
    def visits(self) -> Floats:
        """For each pair, how many choices were made in its state."""
        return state_totals(self.process, self.counts)[self.process.pair_state]

    def at(self, weights: Floats, near: Any = None) -> "SoftFit":
        return SoftFit(self, weights, near)

    @cached_property
    def levelled(self) -> bellman.Levelled:
        return bellman.Levelled(self.process)

    def baselines(self) -> tuple[float, float]:
        uniform, counting = (
            float(xlogy(self.repeats, normalise(self.process, shares)[self.seen]).sum())
            for shares in (np.ones(len(self.counts)), self.counts)
        )
        return uniform, counting

    def by_record(self) -> Sparse | None:
        if (steps := self._steps) is None:
            return None
        mdp = self.features.mdp
        pairs = mdp.pair_index(steps.states, steps.actions)
        timed = pairs + steps.clock * mdp.n_pairs if self.process.horizon else pairs
        at = steps.owners[pairs >= 0], np.searchsorted(self.seen, timed[pairs >= 0])
        return sp.csr_array((np.ones(len(at[0])), at), (len(steps), len(self.seen)))

    def finite_region(self) -> tuple[Sparse, Sparse, Floats] | None:
        """At a discount of 1, every action must lose more than the choice among them pays."""
        mdp = self.process
        if mdp.discount < 1 or self.process.horizon:
            return None
        n_actions = state_totals(mdp, np.ones(mdp.n_pairs))[mdp.pair_state]
        return self.features.per_pair, self.levelled.shaping, -np.log(n_actions + 1)


class SoftFit(Fit):
    """The soft-optimal policy for some weights, set against the choices.

    The gradient of a pair's log-probability is that policy's advantage in each feature. The
    curvature adds up their outer products, each times the pair's multiplier in the soft Bellman
    equations.
    """

    def __init__(self, choices: SoftChoices, weights: Floats, near: Any) -> None:
        self._choices, self.weights, process = choices, weights, choices.process
        self._payoffs, guess = choices.features.per_pair, None
        if near is not None and not process.horizon:  # to first order, from its factorisation
            guess = near.plan.values + near.chain.values(self._payoffs @ (weights - near.weights))
        self.plan = process.optimise(*choices.features.payoffs(weights), temperature=1, guess=guess)
        states = process.pair_state[choices.seen]
        self.log_probabilities = self.plan.q.ravel()[choices.seen] - self.plan.values[states]
        self.value = float(choices.repeats @ self.log_probabilities)

    def weighted(self, repeats: Floats) -> "SoftFit":
        other = object.__new__(SoftFit)
        other.weights, other.plan, other.chain = self.weights, self.plan, self.chain
        other._choices, other._payoffs = copy.copy(self._choices), self._payoffs
        other._choices.count(repeats)
        other.log_probabilities = self.log_probabilities
        other.value = float(repeats @ self.log_probabilities)
        return other

    @property
    def _expected(self) -> Floats:
        return np.asarray(self._choices.visits * self.plan.probabilities.ravel())

    @cached_property
    def chain(self) -> Any:
        return self._choices.process.follow(self.plan.probabilities.ravel())

    @cached_property
    def _multipliers(self) -> Floats:
        """They are a signed occupancy, and the expected counts if the fit is perfect."""
        counts = self._choices.counts
        return np.asarray(counts - self.chain.transposed(counts - self._expected))

    @cached_property
    def gradient(self) -> Floats:
        choices = self._choices
        return np.asarray(choices.process.total(choices.counts - self._multipliers) @ self._payoffs)

    def _scores_by_time(self, *arrays: Floats) -> Any:
        """Every pair's scores at one time after another, with the arrays' entries for that time."""
        n_pairs, k = self._payoffs.shape
        require_room(
            "The scores", n_pairs * k, "entries", room_for(ENTRY_BYTES), "Use fewer features."
        )
        for time, scores in self.chain.advantages_by_time(self._payoffs):
            yield scores, *(array[time * n_pairs : (time + 1) * n_pairs] for array in arrays)

    @cached_property
    def information(self) -> Floats:
        return np.asarray(sum(gram(*each) for each in self._scores_by_time(self._expected)))

    @cached_property
    def curvature(self) -> Floats:
        if not self._choices.process.discount:
            return self.information
        multipliers, expected = self._multipliers, self._expected
        each = self._scores_by_time(expected, multipliers - expected)
        information, excess = np.asarray(
            sum(np.array([gram(x, a), gram(x, b)]) for x, a, b in each)
        )
        return np.asarray(vars(self).setdefault("information", information) + excess)

    @property
    def scores(self) -> Floats:
        each = self._scores_by_time(self._choices.counts)
        return np.vstack([scores[counts > 0] for scores, counts in each][::-1])

    def sparse_curvature(self) -> SparseCurvature | None:
        choices, mdp = self._choices, self._choices.process
        if choices.process.horizon:
            return None
        least = np.maximum(self._expected / 4, choices.counts / 1000)  # so that steps stay finite
        balance = mdp.by_state(self.plan.probabilities)[~mdp.is_terminal]
        shares, shaping = np.maximum(self._multipliers, least), choices.levelled.shaping
        return SparseCurvature(shares, self._payoffs, shaping, balance, mdp.fills_in)

    def is_below_tangent(self, slack: float) -> bool:
        return bool(self._multipliers.min() >= -slack)

    @property
    def policy(self) -> Any:
        return self.plan.compact_policy

    @property
    def details(self) -> dict[str, Any]:
        values = self.plan.values.reshape(*self.policy.shape[:-1])
        return {"soft_values": values}

    def _unused(self) -> Any:
        return np.flatnonzero((self._choices.visits > 0) & (self._choices.counts == 0))

    def ruled_out(self) -> str:
        unused = self._unused()
        if not len(unused):
            return super().ruled_out()
        return str(self._choices.process.describe_pair(unused[self._expected[unused].argmin()]))

    def caveats(self) -> list[str]:
        choices, found = self._choices, []
        if self._lacks_a_constant():
            found.append(
                "Episodes can end and no feature is a constant, so the other weights must also "
                "stand for the worth of going on, which can flip their signs. Add a feature that "
                "is 1 at every step."
            )
        unused = self._expected[self._unused()]
        missed = unused[unused >= _SURELY_SEEN].sum() / choices.n_choices
        if missed > 0.05 and not choices.process.horizon:
            found.append(
                f"{len(unused):,} of the {np.count_nonzero(choices.visits):,} actions on offer "
                f"were never used, yet the fit spends {missed:.0%} of its choices on them. If they "
                "could not be chosen, remove them with mask_unused_actions or --mask-unused."
            )
        return found

    def _lacks_a_constant(self) -> bool:
        """Whether a reward for every step would change the choices as no weights can."""
        features, process = self._choices.features, self._choices.process
        mdp, sizes = features.mdp, features.sizes
        if not (mdp.discount and mdp.ending.nnz) or features.is_free:
            return False
        if len(sizes) > MOST_DENSE_WEIGHTS or features.spans_a_constant:
            return not features.spans_a_constant
        scores, expected = self.chain.advantages(np.ones(mdp.n_pairs)), self._expected
        flows = process.total(self.chain.transposed(expected * scores))
        shared = flows @ self._payoffs / sizes
        information = self.information / sizes / sizes[:, None]
        imitation = np.linalg.lstsq(information, shared, rcond=None)[0]
        own = expected @ scores**2
        return bool(own - imitation @ shared > 1e-8 * max(own, self._choices.n_choices))
