"""The likelihood of a soft-optimal expert's choices, and its derivatives."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy

from irl_cvx.evidence.likelihood import Fit, Implicit, LogLikelihood
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, Sparse
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.policies import Chain, normalise, state_totals
from irl_cvx.mdp.soft_planning import soft_plan_from
from irl_cvx.mdp.trajectories import Trajectories

_SURELY_SEEN = 5.0  # an outcome expected so often goes unseen less than 1% of the time
_WASTED_SHARE = 0.05


class SoftChoices(LogLikelihood):
    """``sum N(s, a) log pi(a | s)`` for the soft-optimal pi. Its outcomes are the MDP's pairs."""

    remedies = (
        'Use Likelihood(penalty="auto"), bound the weights more tightly, or remove actions that '
        "are never used with mask_unused_actions."
    )
    when_infinite = "Add a feature that counts steps, or use a discount below 1."

    def __init__(
        self, features: Features, counts: Floats, steps: Trajectories | None = None
    ) -> None:
        self._steps = steps
        self.mdp, self.features, self.counts = features.mdp, features, counts
        mdp, self.sizes, self.fills_in = self.mdp, features.sizes, self.mdp.fills_in
        seen = state_totals(mdp, counts) > 0
        self.is_watched = seen[mdp.pair_state]
        self.is_relevant = (bellman.reachable(mdp, seen) if mdp.discount else seen)[mdp.pair_state]

    def at(self, weights: Floats, near: Any = None) -> "SoftFit":
        return SoftFit(self, weights, None if near is None else near.predicted_values(weights))

    @cached_property
    def shaping(self) -> Sparse:
        return bellman.shaping(self.mdp)

    @cached_property
    def levelled(self) -> bellman.Levelled:
        return bellman.Levelled(self.mdp)

    def baselines(self) -> tuple[float, float]:
        uniform, counting = (
            float(xlogy(self.counts, normalise(self.mdp, shares)).sum())
            for shares in (np.ones(self.mdp.n_pairs), self.counts)
        )
        return uniform, counting

    def by_unit(self) -> Sparse | None:
        if (steps := self._steps) is None:
            return None
        pairs = self.mdp.pair_index(steps.states, steps.actions)
        at = np.repeat(np.arange(len(steps)), steps.lengths)[pairs >= 0], pairs[pairs >= 0]
        return sp.csr_array((np.ones(len(at[0])), at), (len(steps), self.mdp.n_pairs))

    def describe(self, outcome: int) -> str:
        return str(self.mdp.describe_pair(outcome))

    def finite_region(self) -> tuple[Sparse, Sparse, Floats] | None:
        """At a discount of 1, every action must lose more than the choice among them pays."""
        mdp = self.mdp
        if mdp.discount < 1:
            return None
        n_actions = state_totals(mdp, np.ones(mdp.n_pairs))[mdp.pair_state]
        return self.features.per_pair, self.levelled.shaping, -np.log(n_actions + 1)

    def caveats(self, fit: Any) -> list[str]:
        found = []
        if self.mdp.discount and self.mdp.ending.nnz and not self.features.spans_a_constant:
            found.append(
                "Episodes can end and no feature is a constant, so the other weights must also "
                "stand for the worth of going on, which can flip their signs. Add a feature that "
                "is 1 at every step."
            )
        unused = self.is_watched & (self.counts == 0)
        missed = fit.expected_counts[unused & (fit.expected_counts >= _SURELY_SEEN)].sum()
        if missed > _WASTED_SHARE * self.n_choices:
            found.append(
                f"{unused.sum():,} of the {self.is_watched.sum():,} actions on offer were never "
                f"used, yet the fit spends {missed / self.n_choices:.0%} of its choices on them. "
                "If they could not be chosen, remove them with mask_unused_actions or "
                "--mask-unused."
            )
        return found


class SoftFit(Fit):
    """The soft-optimal policy for some weights, set against the choices."""

    def __init__(self, choices: SoftChoices, weights: Floats, guess: Floats | None) -> None:
        self._choices, self.weights = choices, weights
        mdp, counts = choices.mdp, choices.counts
        self.plan = soft_plan_from(mdp, choices.features.reward(weights), guess)
        pairs = mdp.pair_state, mdp.pair_action
        self.probabilities: Floats = self.plan.policy[pairs]
        log_policy = self.plan.q_values[pairs] - self.plan.values[mdp.pair_state]
        self.log_likelihood = float(counts @ log_policy)
        self.expected_counts = self.probabilities * state_totals(mdp, counts)[mdp.pair_state]
        self.surprise = counts - self.expected_counts

    @cached_property
    def chain(self) -> Chain:
        return Chain(self._choices.mdp, self.probabilities)

    def predicted_values(self, weights: Floats) -> Floats:
        """The soft values at other weights, to first order, from this fit's factorisation."""
        payoffs = self._choices.features.per_pair @ (weights - self.weights)
        return self.plan.values + self.chain.values(payoffs)

    @cached_property
    def scores(self) -> Floats:
        payoffs = self._choices.features.per_pair
        scores: Floats = self._choices.shaping @ self.chain.values(payoffs)
        entries = payoffs.tocoo()  # added in place, since a dense copy would cost as much again
        scores[entries.row, entries.col] += entries.data
        return scores

    def response(self, step: Floats) -> Floats:
        payoffs = self._choices.features.per_pair @ step
        return bellman.advantages(self._choices.mdp, payoffs, self.chain.values(payoffs))

    @cached_property
    def flow(self) -> Floats:
        """The multipliers of the soft Bellman equations, which are a signed occupancy."""
        mdp = self._choices.mdp
        inflow = -mdp.discount * (self.surprise @ mdp.continuing)
        gained, lost = (self.chain.occupancy(np.maximum(side, 0.0)) for side in (inflow, -inflow))
        return np.asarray(self.expected_counts + gained - lost)

    @property
    def gradient(self) -> Floats:
        return np.asarray((self._choices.counts - self.flow) @ self._choices.features.per_pair)

    def implicit(self) -> Implicit:
        choices, mdp = self._choices, self._choices.mdp
        balance = mdp.by_state(self.probabilities)[~mdp.is_terminal]
        return Implicit(choices.features.per_pair, choices.levelled.shaping, balance)

    def unknowns(self, step: Floats) -> Floats:
        values = self.chain.values(self._choices.features.per_pair @ step)
        return self._choices.levelled.coordinates(values)

    @property
    def policy(self) -> Floats:
        return self.plan.policy

    @property
    def details(self) -> dict[str, Any]:
        return {"soft_values": self.plan.values}
