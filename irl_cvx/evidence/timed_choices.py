"""A soft-optimal expert with a horizon: its choices' likelihood, and its causal entropy."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy

from irl_cvx.evidence.condensed import Condensed, Curved, is_worth_condensing
from irl_cvx.evidence.likelihood import LogLikelihood
from irl_cvx.mdp import sweeps
from irl_cvx.mdp.arrays import Floats, Mask, Sparse
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.limits import require_room
from irl_cvx.mdp.policies import normalise, state_totals
from irl_cvx.mdp.trajectories import Trajectories

_MOST_FEATURES = 2500
_MOST_SCORES = 100_000_000


class TimedChoices(LogLikelihood):
    """``sum N_t(s, a) log pi_t(a | s)``. Its outcomes are the pairs at each time in turn."""

    def __init__(self, features: Features, by_time: Floats, steps: Trajectories | None) -> None:
        self.mdp, self.features, self.by_time, self._steps = features.mdp, features, by_time, steps
        mdp, k, remedy = self.mdp, features.n_features, "Use fewer, such as block_features."
        require_room("A fit with a horizon", k, "features", _MOST_FEATURES, remedy)
        require_room("A fit with a horizon", k * mdp.n_pairs, "entries", _MOST_SCORES, remedy)
        self.counts, self.sizes, self.payoffs = by_time.ravel(), features.sizes, features.per_pair
        self.is_watched = np.concatenate(
            [state_totals(mdp, n)[mdp.pair_state] > 0 for n in by_time]
        )
        self.is_relevant = sweeps.reachable(mdp, by_time).ravel()

    def at(self, weights: Floats, near: Any = None) -> "TimedFit":
        return TimedFit(self, weights)

    def condensed(self) -> LogLikelihood:
        return Condensed(self, self.metric(self.is_relevant)) if is_worth_condensing(self) else self

    def metric(self, outcomes: Mask) -> Floats:
        """The squared change of these outcomes' log-odds at weights of 0, as a mean over time."""
        origin = TimedFit(self, np.zeros(len(self.sizes)))
        return origin.gram(outcomes.reshape(self.by_time.shape)) / len(self.by_time)

    def baselines(self) -> tuple[float, float]:
        uniform = xlogy(self.by_time.sum(axis=0), normalise(self.mdp, np.ones(self.mdp.n_pairs)))
        counting = sum(xlogy(n, normalise(self.mdp, n)).sum() for n in self.by_time)
        return float(uniform.sum()), float(counting)

    def by_unit(self) -> Sparse | None:
        if (steps := self._steps) is None:
            return None
        pairs = self.mdp.pair_index(steps.states, steps.actions)
        at = steps.owners[pairs >= 0], (steps.times * self.mdp.n_pairs + pairs)[pairs >= 0]
        return sp.csr_array((np.ones(len(at[0])), at), (len(steps), len(self.counts)))

    def describe(self, outcome: int) -> str:
        time, pair = divmod(outcome, self.mdp.n_pairs)
        return f"{self.mdp.describe_pair(pair)} at time {time}"


class TimedFit(Curved):
    """Arrays by outcome are large, so only the policy and the flow are kept."""

    def __init__(self, choices: TimedChoices, weights: Floats) -> None:
        self._choices, self.weights, self._mdp = choices, weights, choices.mdp
        payoffs, horizon = choices.payoffs @ weights, len(choices.by_time)
        log_policy, self._values = sweeps.backward(self._mdp, payoffs, horizon, soft=True)
        self._values += choices.features.per_terminal @ weights
        self.log_likelihood = float(choices.counts @ log_policy.ravel())
        self.probabilities: Floats = np.exp(log_policy, out=log_policy)

    @property
    def expected_counts(self) -> Floats:  # type: ignore[override]
        mdp, by_time = self._mdp, self._choices.by_time
        visits = np.concatenate([state_totals(mdp, n)[mdp.pair_state] for n in by_time])
        return np.asarray(visits * self.probabilities.ravel())

    @property
    def surprise(self) -> Floats:  # type: ignore[override]
        return self._choices.counts - self.expected_counts

    @cached_property
    def flow(self) -> Floats:
        """The multipliers of the soft Bellman equations, which are a signed occupancy."""
        mdp, flow = self._mdp, np.empty(self.probabilities.shape)
        inflow = np.zeros(mdp.n_states)
        for time, counts in enumerate(self._choices.by_time):
            visits = state_totals(mdp, counts) + inflow
            flow[time] = visits[mdp.pair_state] * self.probabilities[time]
            inflow = mdp.discount * ((flow[time] - counts) @ mdp.continuing)
        return flow.ravel()

    @property
    def gradient(self) -> Floats:
        excess = self._choices.by_time.sum(axis=0) - self._flow_by_time.sum(axis=0)
        return np.asarray(excess @ self._choices.payoffs)

    @property
    def _flow_by_time(self) -> Floats:
        return self.flow.reshape(self.probabilities.shape)

    def _advantages(self, payoffs: Floats) -> Floats:
        each = [q for _, q in sweeps.advantages_under(self._mdp, self.probabilities, payoffs)]
        return np.concatenate(each[::-1])

    @cached_property
    def scores(self) -> Floats:
        size, remedy = self.probabilities.size * len(self.weights), "Use analysis.bootstrap."
        require_room("The scores of every time and pair", size, "entries", _MOST_SCORES, remedy)
        return self._advantages(self._choices.payoffs.toarray())

    def response(self, step: Floats) -> Floats:
        return self._advantages(self._choices.payoffs @ step)

    def gram(self, shares: Any) -> Floats:
        """``scores' diag(shares) scores``, from one time's scores at once."""
        each = sweeps.advantages_under(
            self._mdp, self.probabilities, self._choices.payoffs.toarray()
        )
        return np.asarray(sum((scores.T * shares[time]) @ scores for time, scores in each))

    @property
    def information(self) -> Floats:
        return self.gram(self._flow_by_time)

    @property
    def policy(self) -> Floats:
        return sweeps.spread(self._mdp, self.probabilities)

    @property
    def details(self) -> dict[str, Any]:
        return {"soft_values": self._values}


class EntropyDual(TimedChoices):
    """``w . mu - start . V_0``: concave, and maximised as a likelihood is, once `condensed`.

    No policy changes its slope along a direction that changes no choice. That `slope` is left out
    of the value, for the caller to state as it is.
    """

    def __init__(self, choices: TimedChoices, mu: Floats, start: Floats) -> None:
        super().__init__(choices.features, choices.by_time, None)
        self.mu, self.start, self.slope = mu, start, np.zeros(len(mu))
        sources = np.zeros(self.by_time.shape)
        sources[0] = start[self.mdp.pair_state]
        self._condensed = Condensed(self, self.metric(sweeps.reachable(self.mdp, sources)))
        gradient = self.at(self.slope).gradient
        slope = gradient - gradient @ self._condensed.steps @ self._condensed.root
        self.slope = np.where(np.abs(slope) > 1e-9 * len(sources) * self.sizes, slope, 0.0)

    def at(self, weights: Floats, near: Any = None) -> TimedFit:
        return _EntropyFit(self, weights)

    def condensed(self) -> LogLikelihood:
        return self._condensed

    @property
    def n_choices(self) -> float:
        return 1.0


class _EntropyFit(TimedFit):
    def __init__(self, dual: EntropyDual, weights: Floats) -> None:
        super().__init__(dual, weights)
        self._target, self._start = dual.mu - dual.slope, dual.start
        self.log_likelihood = float(self._target @ weights - dual.start @ self._values[0])

    @cached_property
    def flow(self) -> Floats:
        return sweeps.occupancy(self._mdp, self.probabilities, self._start).ravel()

    @property
    def gradient(self) -> Floats:
        visits = self._flow_by_time.sum(axis=0)
        return self._target - self._choices.features.expectations(visits, self._start)
