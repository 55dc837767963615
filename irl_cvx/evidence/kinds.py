"""The kinds of evidence about one MDP's expert, and the objective that suits each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.evidence.comparisons import Comparisons
from irl_cvx.evidence.continuation import Continued, continued
from irl_cvx.evidence.expert import Default, Expert, Member
from irl_cvx.mdp import sweeps
from irl_cvx.mdp.arrays import Floats, Indices, Mask, first
from irl_cvx.mdp.features import Features, as_features
from irl_cvx.mdp.memory import Remembering
from irl_cvx.mdp.policies import are_even, state_totals
from irl_cvx.mdp.process import MDP
from irl_cvx.mdp.trajectories import Trajectories

# An expert who slips one time in ten repeats itself so often with a chance below 1%.
_TELLING_REPEATS = 50


class KnownPolicy(Expert, kind="policy"):
    """An expert whose probabilities are known exactly."""

    is_sample = False

    def _rebuilt(self, mdp: MDP) -> Expert:
        return Expert.from_policy(mdp, self._table)

    def _lifted(self, mdp: Remembering) -> Expert:
        return Expert.from_policy(mdp, self._table[..., mdp.current, :])

    @property
    def _table(self) -> Floats:
        if self.schedule is None:
            return self.mdp.spread(self.counts)
        return sweeps.spread(self.mdp, self.schedule)

    def _default_for_choices(self) -> Default:
        if are_even(self.mdp, [self.counts]):
            return Default("strict-margin", {}, "the expert is given as a policy")
        reason = "the policy gives a state's actions unequal chances, as a noisy expert does"
        return Default("likelihood", {"penalty": "auto"}, reason)


class Choices(Expert, kind="counts"):
    """An expert known by how often it made each choice."""

    def _rebuilt(self, mdp: MDP) -> Expert:
        return Expert.from_counts(mdp, self.mdp.spread(self.counts))

    def _lifted(self, mdp: Remembering) -> Expert:
        raise InputError("Counts do not say where the expert came from: memory needs trajectories.")

    def _require_within(self, horizon: int) -> None:
        raise InputError("Counts do not say when a choice was made: a horizon needs trajectories.")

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

    def _lifted(self, mdp: Remembering) -> Expert:
        return Expert.from_trajectories(mdp, mdp.lift_steps(self.trajectories))

    def _require_within(self, horizon: int) -> None:
        n_choices = self.trajectories.n_choices
        if (is_long := n_choices > horizon).any():
            raise InputError(
                f"Trajectory {first(is_long)} makes {n_choices[first(is_long)]:,} choices, but the "
                f"horizon is {horizon:,}. Give a longer horizon."
            )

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
            return Default("likelihood", {"penalty": 0.1, "optimal": True}, reason)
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
        return Expert.from_trajectories(self.mdp, self.trajectories.take(units)).within(
            self.horizon
        )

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


class Preferences(Expert, kind="preferences"):
    """An expert who compared trajectories. Its units are its single judgements."""

    comparisons: Comparisons

    def __repr__(self) -> str:
        return f"Expert({self.comparisons.counts.sum():,.10g} preferences)"

    def _rebuilt(self, mdp: MDP) -> Expert:
        return self._comparing(mdp, self.comparisons.segments.checked(mdp))

    def _lifted(self, mdp: Remembering) -> Expert:
        return self._comparing(mdp, mdp.lift_steps(self.comparisons.segments))

    def _comparing(self, mdp: MDP, segments: Trajectories) -> Expert:
        return Expert.from_preferences(mdp, replace(self.comparisons, segments=segments))

    def _require_within(self, horizon: int) -> None:
        pairs = self.comparisons
        is_long = pairs.segments.n_choices > horizon
        if (has_long := is_long[pairs.better] | is_long[pairs.worse]).any():
            raise InputError(
                f"A trajectory of {pairs.describe(first(has_long))} is longer than the horizon of "
                f"{horizon:,}. Give a longer horizon."
            )

    def default(self) -> Default:
        return Default("likelihood", {"penalty": "auto"}, "preferences may hold mistakes")

    @property
    def n_units(self) -> int:
        return len(self.comparisons.units)

    def take(self, units: Indices) -> Expert:
        return replace(self, comparisons=self.comparisons.take(units))

    def feature_expectations(self, features: Any = "states") -> Floats:
        raise InputError("Preferences have no feature expectations. Use Likelihood().")


class Nothing(Expert, kind="nothing"):
    """Stands where a model has no evidence."""

    is_sample = False

    def __repr__(self) -> str:
        return "no evidence"

    def _rebuilt(self, mdp: MDP) -> Expert:
        return Expert(mdp, "nothing", np.zeros(mdp.n_pairs))

    def default(self) -> Default:
        raise InputError(
            "A model without evidence has no default objective. Give one, such as -L1()."
        )
