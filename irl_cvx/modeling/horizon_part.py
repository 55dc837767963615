"""An expert who makes a known number of choices, as a part of a model."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from irl_cvx.evidence import Expert, timing
from irl_cvx.evidence.expert import Default
from irl_cvx.evidence.likelihood import LogLikelihood
from irl_cvx.evidence.timed_choices import EntropyDual, TimedChoices
from irl_cvx.mdp import sweeps
from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.policies import normalise, state_totals
from irl_cvx.modeling.certificate import Certificate
from irl_cvx.modeling.delegation import Delegating
from irl_cvx.modeling.expert_part import ExpertPart, has_few_features, require_actions
from irl_cvx.modeling.rivals import Rivals


class HorizonPart(Delegating):
    """Margins are ``Q_t(s, expert) - Q_t(s, a)``, with the rivals of each time in turn.

    The likelihood and the check sweep over the MDP itself. A program on margins may need a value
    for each time and state, so they come from an MDP with those states, built on first use.
    """

    def __init__(self, model: Any, expert: Expert, features: Features) -> None:
        super().__init__(model, expert, features)
        expert.require_fits(features)
        assert expert.horizon is not None
        self.mdp, self.by_time = expert.mdp, timing.counts_by_time(expert, expert.horizon)
        mdp = self.mdp
        self.is_complete = all(state_totals(mdp, n)[mdp.pair_state].all() for n in self.by_time)
        is_few = has_few_features(features.n_features, expert.horizon * mdp.n_states)
        self.has_explicit_rows = is_few and self.is_complete

    @property
    def counts(self) -> Floats:
        return np.asarray(self.evidence.counts)

    def default(self) -> Default:
        if not self.evidence.has_actions:
            return Default("max-causal-entropy", {}, "the expert's actions are unknown")
        if not self.evidence.is_sample and self.inner.expert.chooses_evenly:
            return Default("strict-margin", {}, "the expert is given as a policy")
        return Default("likelihood", {"penalty": "auto"}, "it weighs each choice at its own time")

    def require_choices(self, who: str) -> None:
        require_actions(self.evidence, who, instead="MaxCausalEntropy()")

    @cached_property
    def likelihood(self) -> TimedChoices:
        return TimedChoices(self.features, self.by_time, self.evidence.trajectories)

    def condensed_likelihood(self) -> LogLikelihood:
        return self.likelihood.condensed()

    def entropy_dual(self) -> EntropyDual:
        """The objective of maximum causal entropy."""
        mu = timing.expectations(self.evidence, self.features, self.by_time)
        return EntropyDual(self.likelihood, mu, self.evidence.start)

    @cached_property
    def inner(self) -> ExpertPart:
        return ExpertPart(self.model, *timing.unrolled(self.features, self.by_time))

    @cached_property
    def rivals(self) -> Rivals:
        timed = self.inner.rivals
        state, pair = timed.state % self.mdp.n_states, timed.pair % self.mdp.n_pairs
        return replace(timed, state=state, pair=pair)

    def describe(self, rival: int) -> str:
        return (
            f"{super().describe(rival)} at time {self.rivals.decision[rival] // self.mdp.n_states}"
        )

    def check(
        self, weights: Floats, tolerance: float, *, needs_policy: bool
    ) -> tuple[Floats | None, Certificate]:
        mdp, reward, horizon = self.mdp, self.features.reward(weights), len(self.by_time)
        policy = mdp.plan(reward, horizon=horizon).policy if needs_policy else None
        advantages, values = sweeps.backward(mdp, mdp.payoffs(reward)[0], horizon, soft=False)
        negligible = tolerance * max(largest(reward), float(np.ptp(values)))
        degenerate = bool(advantages.min() >= -negligible)
        if not self.evidence.has_actions:
            return policy, Certificate(degenerate=degenerate)
        violation = float(0.0 - advantages[self.by_time > 0].min())
        tied, twin = self._ties_and_twins(advantages >= -negligible)
        return policy, Certificate(
            violation=violation,
            expert_is_optimal=violation <= negligible,
            tied_states=np.unique(mdp.pair_state[tied]),
            twin_states=np.unique(mdp.pair_state[twin]),
            degenerate=degenerate,
        )

    def _ties_and_twins(self, is_best: Any) -> Any:
        """The pairs that at some time are a rival as good as the expert's choice, or its twin."""
        mdp, random, features = self.mdp, np.random.default_rng(0), self.features
        now = features.per_pair @ (random.random(features.n_features) / features.sizes)
        later, blocks = mdp.continuing @ random.random(mdp.n_states), Blocks(mdp.pair_state)
        tied, twin = np.zeros((2, mdp.n_pairs), dtype=bool)
        for time, counts in enumerate(self.by_time):
            probe = now + later * (time + 1 < len(self.by_time))
            own = state_totals(mdp, normalise(mdp, counts) * probe)[mdp.pair_state]
            is_rival = (counts == 0) & blocks.repeat(blocks.maximum(counts) > 0)
            is_same = np.abs(probe - own) <= 1e-13 * largest(probe)
            twin |= is_rival & is_same
            tied |= is_rival & ~is_same & is_best[time]
        return tied, twin
