"""The behaviour to be explained."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from irl_cvx.errors import InputError
from irl_cvx.evidence.comparisons import Comparisons
from irl_cvx.evidence.recordings import read_trajectories
from irl_cvx.mdp import bellman, policies, sweeps
from irl_cvx.mdp.alignment import aligned, is_labelled
from irl_cvx.mdp.arrays import Floats, Indices, Mask, as_floats, first
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.features import Features, as_features
from irl_cvx.mdp.horizon import within
from irl_cvx.mdp.ids import Ids
from irl_cvx.mdp.limits import MOST_PAIRS_TO_SEARCH
from irl_cvx.mdp.memory import Remembering
from irl_cvx.mdp.process import MDP
from irl_cvx.mdp.trajectories import Trajectories

# An expert who slips one time in ten repeats itself so often with a chance below 1%.
_TELLING_REPEATS = 50


class Default(NamedTuple):
    """An objective's registered name, its parameters, and why it suits the evidence."""

    name: str
    parameters: dict[str, Any]
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Expert:
    """What is known of an expert's behaviour in one MDP. Build it with a ``from_`` method.

    Attributes
    ----------
    kind : {"policy", "trajectories", "counts", "feature expectations", "preferences", "nothing"}
    counts : ndarray, shape (n_pairs,)
        How often each pair was chosen. For a policy, its probabilities.
    trajectories : Trajectories or None
    comparisons : Comparisons or None
        The preferences.
    horizon : int or None
        The number of choices that the expert knew it had.
    schedule : ndarray, shape (T, n_pairs), or None
        The probabilities of a policy that depends on time. `counts` has their mean.
    """

    mdp: MDP
    kind: Literal[
        "policy", "trajectories", "counts", "feature expectations", "preferences", "nothing"
    ]
    counts: Floats
    trajectories: Trajectories | None = None
    _mu: Any = None  # a Series stays one, until features give its labels an order
    comparisons: Comparisons | None = None
    horizon: int | None = None
    schedule: Floats | None = None

    @classmethod
    def from_policy(cls, mdp: MDP, policy: ArrayLike) -> Expert:
        """An expert whose policy is known, in all states or in some.

        Parameters
        ----------
        mdp : MDP
        policy : array_like
            Actions of shape (S,), with -1 for unknown, or probabilities of shape (S, A), with a
            row of zeros for unknown. Entries for terminal states are ignored. An array of shape
            (T, S, A) has the probabilities at each time, for a horizon of T.
        """
        if getattr(policy, "ndim", 0) == 3 and np.shape(policy)[1:] == (
            mdp.n_states,
            mdp.n_actions,
        ):
            sweeps.require_horizon(mdp, len(tables := np.asarray(policy)))
            schedule = np.array([policies.read_policy(mdp, table) for table in tables])
            return Expert(
                mdp, "policy", schedule.mean(axis=0), horizon=len(tables), schedule=schedule
            )
        expert = Expert(mdp, "policy", policies.read_policy(mdp, policy))
        if not expert.has_actions:
            raise InputError("The policy has no action in any state.")
        if mdp.discount == 1 and mdp.has_table and not mdp.endless:
            expert.require_ending()
        return expert

    @classmethod
    def from_trajectories(
        cls, mdp: MDP, trajectories: Any, *, infer_actions: bool = False
    ) -> Expert:
        """An expert who was watched.

        Parameters
        ----------
        mdp : MDP
        trajectories : list or DataFrame
            Trajectories of any lengths. Each is an object with ``obs``, ``acts`` and optionally
            ``terminal``, or a sequence of states, ``(state, action)``, ``(state, action,
            next_state)``, or ``(state, action, next_state, reward, done)``, where ``terminated,
            truncated`` may stand for ``done``. Integers are indices, text and tuples are labels,
            and points are put in the cells of an MDP from `discretize`. Close a run of pairs with
            the state arrived at, as ``(state, -1)``. A DataFrame holds labels in the columns
            ``trajectory`` and ``state``, and optionally ``action``, ``step``, ``next_state``,
            ``done`` or ``terminated``, ``truncated``, ``count`` and ``person``.
        infer_actions : bool
            Whether to fill in each missing action that is the only one able to make its move.
        """
        steps = read_trajectories(mdp, trajectories, episodes=True)
        if infer_actions:
            steps = steps.with_inferred_actions(mdp)
        return Expert(mdp, "trajectories", steps.counts(mdp), steps)

    @classmethod
    def from_counts(cls, mdp: MDP, counts: ArrayLike) -> Expert:
        """An expert known by how often each action was chosen in each state, of shape (S, A)."""
        counts = aligned(counts, "counts", mdp.state_labels, mdp.action_labels, fill=0.0)
        table = as_floats(counts, "counts", (mdp.n_states, mdp.n_actions))
        expert = Expert(mdp, "counts", policies.read_pair_table(mdp, table, "count"))
        if not expert.has_actions:
            raise InputError("Every count is 0.")
        return expert

    @classmethod
    def from_feature_expectations(cls, mdp: MDP, mu: ArrayLike) -> Expert:
        """An expert known by ``mu = E sum_t discount^t phi_t``, not scaled by 1 - discount."""
        expectations = as_floats(mu, "mu")
        if expectations.ndim != 1 or not np.isfinite(expectations).all():
            raise InputError("mu must be a vector of finite numbers, one per feature.")
        kept = copy.deepcopy(mu) if is_labelled(mu) else expectations
        return Expert(mdp, "feature expectations", np.zeros(mdp.n_pairs), None, kept)

    @classmethod
    def from_preferences(cls, mdp: MDP, pairs: Any, *, counts: ArrayLike | None = None) -> Expert:
        """``return(better) >= return(worse)``: an expert who compared trajectories.

        Parameters
        ----------
        mdp : MDP
        pairs : list of (better, worse)
            Trajectories or segments, in a form that `from_trajectories` takes. Each is discounted
            from its own first step.
        counts : array_like, optional
            How often each pair was judged so. It weighs the likelihood, and 0 drops a pair.
        """
        given = pairs if isinstance(pairs, Comparisons) else Comparisons.read(mdp, pairs, counts)
        return Expert(mdp, "preferences", np.zeros(mdp.n_pairs), comparisons=given)

    def __reduce__(self) -> Any:
        return Expert, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        if self.kind == "nothing":
            return "no evidence"
        if self.comparisons is not None:
            return f"Expert({self.comparisons.counts.sum():,.10g} preferences)"
        seen = f"actions in {self.observed.sum():,} of {np.sum(~self.mdp.is_terminal):,} states"
        source = f"{len(self.trajectories):,} trajectories" if self.trajectories else self.kind
        return f"Expert({source}, {seen}{f', horizon {self.horizon:,}' if self.horizon else ''})"

    def on(self, mdp: MDP) -> Expert:
        """The same behaviour in another MDP with the same states and actions, in order.

        That MDP may also be one that remembers the previous state.
        """
        if mdp is self.mdp:
            return self
        if isinstance(mdp, Remembering) and mdp.n_states != self.mdp.n_states:
            if self.kind == "counts":
                raise InputError(
                    "Counts do not say where the expert came from: memory needs trajectories."
                )
            return _carried(self.on(mdp.base), mdp, mdp.current, mdp.lift_steps)
        if (mdp.n_states, mdp.n_actions) != (self.mdp.n_states, self.mdp.n_actions):
            raise InputError(f"The expert belongs to {self.mdp}, not to {mdp}.")
        self.mdp.state_labels.require_same(mdp.state_labels, "the expert")
        self.mdp.action_labels.require_same(mdp.action_labels, "the expert")
        return _carried(self, mdp, slice(None), lambda steps: steps.checked(mdp))

    def within(self, horizon: int | None) -> Expert:
        """The same evidence, of an expert who knew that it had so many choices."""
        if horizon is None:
            return self
        sweeps.require_horizon(self.mdp, horizon)
        if self.horizon not in (None, horizon):
            raise InputError(f"The expert has a horizon of {self.horizon:,}, not {horizon:,}.")
        if not self.mdp.has_table:
            raise InputError("A horizon needs a transition table. Make one with estimate_mdp.")
        if self.kind == "counts":
            raise InputError(
                "Counts do not say when a choice was made: a horizon needs trajectories."
            )
        if self.trajectories is not None:
            self.trajectories.require_within(horizon)
        if (pairs := self.comparisons) is not None:
            is_long = pairs.segments.n_choices > horizon
            if (has_long := is_long[pairs.better] | is_long[pairs.worse]).any():
                raise InputError(
                    f"A trajectory of {pairs.describe(first(has_long))} is longer than the horizon "
                    f"of {horizon:,}. Give a longer horizon."
                )
        return replace(self, horizon=int(horizon))

    def default(self) -> Default:
        """The objective that `Model.solve` uses if it is given none."""
        timed, mdp, noisy = self.timed, self.timed.mdp, {"penalty": "auto"}
        if self.kind == "nothing":
            raise InputError(
                "A model without evidence has no default objective. Give one, such as -L1()."
            )
        if self.comparisons is not None:
            return Default("likelihood", noisy, "preferences may hold mistakes")
        if not self.has_actions:
            name = "max-causal-entropy" if self.horizon else "max-margin"
            return Default(name, {}, "the expert's actions are unknown")
        if not mdp.has_table:
            return Default("max-margin", {}, "there is no transition table")
        n_seen, n_states = timed.observed.sum(), np.count_nonzero(~mdp.is_terminal)
        seen = "" if timed.is_complete else f" (it was seen in {n_seen:,} of {n_states:,})"
        if not (self.is_sample or policies.are_even(mdp, timed.counts)):
            reason = "the policy gives a state's actions unequal chances, as a noisy expert does"
            return Default("likelihood", noisy, reason)
        if self.is_sample and not timed.is_deterministic:
            reason = f"the expert's actions disagree within states{seen}, so it is taken as noisy"
            return Default("likelihood", noisy, reason)
        if self.trajectories is None and (timed.is_complete or mdp.n_pairs <= MOST_PAIRS_TO_SEARCH):
            reasons = "the expert is given as a policy", "the counts show one action in each state"
            return Default("strict-margin", {}, reasons[self.is_sample])
        has_choice = (policies.state_totals(mdp, np.ones(mdp.n_pairs)) > 1)[mdp.pair_state]
        repeats = np.maximum(timed.counts - 1, 0) @ has_choice
        agreement = f"actions agree within states{seen} on all {repeats:,.0f} repeat visits"
        if repeats >= _TELLING_REPEATS or not self.is_sample:
            reason = f"the expert's {agreement}" if self.is_sample else f"the policy has gaps{seen}"
            return Default("likelihood", {"penalty": 0.1, "optimal": True}, reason)
        reason = f"the expert was seen too little to tell if it is noisy, though its {agreement}"
        return Default("likelihood", noisy | {"optimal": True}, reason)

    @cached_property
    def timed(self) -> Expert:
        """Its choices in the process whose states are (time, state); itself without a horizon."""
        if self.horizon is None:
            return self
        mdp, process = self.mdp, within(self.mdp, self.horizon)
        counts = process.tile(self.counts if self.schedule is None else self.schedule.ravel())
        if (steps := self.trajectories) is not None:
            pairs = mdp.pair_index(steps.states, steps.actions)
            timed_pairs = (steps.clock * mdp.n_pairs + pairs)[pairs >= 0]
            counts = np.bincount(timed_pairs, minlength=process.n_pairs).astype(float)
        return Expert(process, "counts" if self.is_sample else "policy", counts)

    @property
    def is_sample(self) -> bool:
        """Whether this is a sample of behaviour, rather than exact probabilities."""
        return self.kind not in ("policy", "nothing")

    @cached_property
    def probabilities(self) -> Floats:
        """The share of each pair among its state's choices, of shape (n_pairs,)."""
        return policies.normalise(self.mdp, self.counts)

    @property
    def policy(self) -> Floats:
        """The same shares, of shape (S, A), with rows of zeros where no action was seen."""
        return self.mdp.spread(self.probabilities)

    @property
    def actions(self) -> Indices:
        """The commonest action in each state, of shape (S,); -1 where none was seen."""
        mdp, actions = self.mdp, np.full(self.mdp.n_states, -1)
        actions[~mdp.is_terminal] = mdp.pair_action[Blocks(mdp.pair_state).argmin(-self.counts)]
        return np.where(self.observed, actions, -1)

    @cached_property
    def observed(self) -> Mask:
        """The states in which an action was seen."""
        return policies.state_totals(self.mdp, self.counts) > 0

    @property
    def has_actions(self) -> bool:
        """Whether any action was seen."""
        return bool(self.observed.any())

    @cached_property
    def is_complete(self) -> bool:
        """Whether an action was seen in every state that has one."""
        return bool((self.observed | self.mdp.is_terminal).all())

    @property
    def is_deterministic(self) -> bool:
        """Whether no state shows two different actions."""
        return bool(np.count_nonzero(self.counts) == self.observed.sum())

    @property
    def possible(self) -> Mask:
        """The pairs that the expert may use: those seen, and all pairs of unseen states."""
        return np.asarray((self.counts > 0) | ~self.observed[self.mdp.pair_state])

    @cached_property
    def start(self) -> Floats:
        """The MDP's start distribution if it was given one, or else the trajectories'."""
        if self.mdp.has_start or self.trajectories is None:
            return self.mdp.start
        firsts = self.trajectories.states[self.trajectories.starts]
        return np.asarray(np.bincount(firsts, minlength=self.mdp.n_states) / len(firsts))

    @property
    def ended(self) -> Mask:
        """Whether each trajectory reached the end of its episode, or else was cut off."""
        steps = self.trajectories
        return np.zeros(0, dtype=bool) if steps is None else steps.endings(self.mdp)

    @property
    def ids(self) -> Ids | None:
        """Those of the trajectories, or of preferences whose judges are known."""
        records = self.comparisons or self.trajectories
        return records.ids if records else None

    @property
    def n_units(self) -> int:
        """How many persons, or else trajectories or judgements, can be resampled or set aside."""
        if ids := self.ids:
            return ids.n_units
        return len(self.comparisons.units) if self.comparisons else 0

    def take(self, units: Indices) -> Expert:
        """The expert as seen in these units alone, which may repeat."""
        if self.comparisons and not self.ids:
            return replace(self, comparisons=self.comparisons.take(units))
        return self.select(*(self.ids.members(units) if self.ids else (units, None)))

    def select(self, records: Indices, group: Indices | None = None) -> Expert:
        """The expert as seen in these trajectories or pairs alone. See `Ids.take`."""
        if self.comparisons is not None:
            return replace(self, comparisons=self.comparisons.select(records, group))
        if self.trajectories is None:
            raise InputError(f"{self} has no trajectories or judgements to take.")
        steps = self.trajectories.take(records, group)
        return replace(self, counts=steps.counts(self.mdp), trajectories=steps)

    def require_fits(self, features: Features) -> None:
        """Raise `InputError` if the evidence was recorded for other features."""
        if self._mu is not None and len(self._mu) != features.n_features:
            raise InputError(
                f"The expert has {len(self._mu)} feature expectations, but there are "
                f"{features.n_features} features."
            )

    def require_ending(self) -> None:
        """Raise `InputError` if the expert's episodes never end from some state."""
        policies.require_ending(self.mdp, self.possible, "under the expert's actions")

    def feature_expectations(self, features: Any = "states") -> Floats:
        """``mu_E = E sum_t discount^t phi_t``: exact for a policy, the mean of trajectories."""
        mdp, basis = self.mdp, as_features(self.mdp, features)
        if self.comparisons is not None:
            raise InputError("Preferences have no feature expectations. Use Likelihood().")
        if self.trajectories is not None:
            return self.trajectories.feature_expectations(basis)
        if self._mu is not None:
            self.require_fits(basis)
            return basis.read_vector(self._mu, "mu")
        timed, process = self.timed, self.timed.mdp
        if not timed.is_complete:
            reached = bellman.reachable(process, process.opening(self.start) > 0, timed.counts)
            if (unknown := reached & ~timed.observed & ~process.is_terminal).any():
                state = mdp.state_labels.describe(first(unknown) % mdp.n_states)
                raise InputError(
                    "Feature expectations need the expert's action wherever it goes, but it is "
                    f"unknown in {state}. Give that action, a start distribution that avoids the "
                    "state, or trajectories."
                )
        filled = np.where(timed.observed[process.pair_state], timed.counts, 1.0)
        visits = process.follow(policies.normalise(process, filled)).occupancy(self.start)
        return basis.expectations(process.total(visits), self.start)


def _carried(
    expert: Expert, mdp: MDP, states: Any, carry: Callable[[Trajectories], Trajectories]
) -> Expert:
    """The expert, read anew for an MDP whose states stand for these `states` of its own."""
    if expert.trajectories is not None:
        moved = Expert.from_trajectories(mdp, carry(expert.trajectories))
    elif (pairs := expert.comparisons) is not None:
        moved = Expert.from_preferences(mdp, replace(pairs, segments=carry(pairs.segments)))
    elif expert.schedule is not None:
        moved = Expert.from_policy(mdp, expert.mdp.compact(expert.schedule).table[:, states])
    elif expert.has_actions:
        read = Expert.from_counts if expert.is_sample else Expert.from_policy
        moved = read(mdp, expert.mdp.spread(expert.counts)[states])
    else:
        moved = replace(expert, mdp=mdp, counts=np.zeros(mdp.n_pairs))
    return moved.within(expert.horizon)
