"""The kinds of evidence about one MDP's expert, and the objective that suits each."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.evidence.continuation import Continued, continued
from irl_cvx.evidence.expert import Default, Expert, Member
from irl_cvx.mdp.arrays import Floats, Indices, Mask
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.features import Features, as_features
from irl_cvx.mdp.policies import state_totals
from irl_cvx.mdp.process import MDP
from irl_cvx.mdp.trajectories import Trajectories

# An expert who slips one time in ten repeats itself so often with a chance below 1%.
_TELLING_REPEATS = 50
_ROUNDING = 2e-3  # a third may be written 0.333 or 0.334


class KnownPolicy(Expert, kind="policy"):
    """An expert whose probabilities are known exactly."""

    is_sample = False

    def _rebuilt(self, mdp: MDP) -> Expert:
        return Expert.from_policy(mdp, self.mdp.spread(self.counts))

    def _default_for_choices(self) -> Default:
        blocks = Blocks(self.mdp.pair_state)
        lag = blocks.repeat(blocks.maximum(self.counts)) - self.counts
        if lag[self.counts > 0].max() <= _ROUNDING:
            return Default("strict-margin", {}, "the expert is given as a policy")
        reason = "the policy gives a state's actions unequal chances, as a noisy expert does"
        return Default("likelihood", {"penalty": "auto"}, reason)


class Choices(Expert, kind="counts"):
    """An expert known by how often it made each choice."""

    def _rebuilt(self, mdp: MDP) -> Expert:
        return Expert.from_counts(mdp, self.mdp.spread(self.counts))

    def _default_for_choices(self) -> Default:
        if self.is_deterministic:
            return Default("strict-margin", {}, "the counts show one action in each state")
        reason = f"the expert's actions disagree within states{self._seen}, so it is taken as noisy"
        return Default("likelihood", {"penalty": "auto"}, reason)

    @property
    def _seen(self) -> str:
        n_seen, n_states = self.observed.sum(), np.count_nonzero(~self.mdp.is_terminal)
        return "" if self.is_complete else f" (it was seen in {n_seen:,} of {n_states:,})"


class Demonstrations(Choices, kind="trajectories"):
    """An expert who was watched. Its units are its trajectories."""

    trajectories: Trajectories

    def _rebuilt(self, mdp: MDP) -> Expert:
        return Expert.from_trajectories(mdp, self.trajectories)

    @classmethod
    def joined(cls, union: MDP, members: Sequence[Member]) -> Expert:
        columns = []
        for expert, _, offset, actions, *_ in members:
            steps = expert.trajectories
            assert steps is not None
            taken = np.append(actions, -1)[steps.actions]  # no action is -1, the appended entry
            columns.append((steps.lengths, steps.states + offset, taken, expert.ended))
        lengths, states, actions, ended = map(np.concatenate, zip(*columns, strict=True))
        return Expert.from_trajectories(union, Trajectories(lengths, states, actions, ended))

    def _default_for_choices(self) -> Default:
        if not self.is_deterministic:
            return super()._default_for_choices()
        mdp = self.mdp
        has_choice = (state_totals(mdp, np.ones(mdp.n_pairs)) > 1)[mdp.pair_state]
        repeats = np.maximum(self.counts - 1, 0) @ has_choice
        agreement = f"actions agree within states{self._seen} on all {repeats:,.0f} repeat visits"
        if repeats >= _TELLING_REPEATS:
            reason = f"the expert's {agreement}"
            return Default("likelihood", {"penalty": 0.01, "optimal": True}, reason)
        reason = f"the expert was seen too little to tell if it is noisy, though its {agreement}"
        return Default("likelihood", {"penalty": "auto", "optimal": True}, reason)

    @cached_property
    def start(self) -> Floats:
        if self.mdp.has_start:
            return self.mdp.start
        firsts = self.trajectories.states[self.trajectories.starts]
        return np.asarray(np.bincount(firsts, minlength=self.mdp.n_states) / len(firsts))

    @cached_property
    def ended(self) -> Mask:
        return self.trajectories.endings(self.mdp)

    @property
    def n_units(self) -> int:
        return len(self.trajectories)

    def take(self, units: Indices) -> Expert:
        return Expert.from_trajectories(self.mdp, self.trajectories.take(units))

    def feature_expectations(self, features: Any = "states") -> Floats:
        return self.trajectories.feature_expectations(as_features(self.mdp, features))

    def continued(self, features: Features) -> Continued:
        return continued(self.trajectories, features)


class Expectations(Expert, kind="feature expectations"):
    """An expert known by its feature expectations alone."""

    def _rebuilt(self, mdp: MDP) -> Expert:
        return Expert.from_feature_expectations(mdp, self._mu)

    @classmethod
    def joined(cls, union: MDP, members: Sequence[Member]) -> Expert:
        each = [m.share * m.expert.feature_expectations(m.features) @ m.widen for m in members]
        return Expert.from_feature_expectations(union, np.sum(each, axis=0))

    def require_fits(self, features: Features) -> None:
        if len(self._mu) != features.n_features:
            raise InputError(
                f"The expert has {len(self._mu)} feature expectations, but there are "
                f"{features.n_features} features."
            )

    def feature_expectations(self, features: Any = "states") -> Floats:
        basis = as_features(self.mdp, features)
        self.require_fits(basis)
        return basis.read_vector(self._mu, "mu")
