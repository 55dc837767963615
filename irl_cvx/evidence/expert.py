"""The behaviour to be explained."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from irl_cvx.errors import InputError
from irl_cvx.evidence.comparisons import Comparisons
from irl_cvx.evidence.continuation import Continued
from irl_cvx.evidence.recordings import read_trajectories
from irl_cvx.mdp import bellman, policies, sweeps
from irl_cvx.mdp.alignment import aligned, is_labelled
from irl_cvx.mdp.arrays import Floats, Indices, Mask, Sparse, as_floats, first
from irl_cvx.mdp.features import Features, as_features
from irl_cvx.mdp.memory import Remembering
from irl_cvx.mdp.process import MDP
from irl_cvx.mdp.trajectories import Trajectories


class Default(NamedTuple):
    """An objective's registered name, its parameters, and why it suits the evidence."""

    name: str
    parameters: dict[str, Any]
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Expert:
    """What is known of an expert's behaviour in one MDP. Build it with a ``from_`` method.

    Each kind of evidence is a subclass, which offers what it can of choices, feature expectations
    and units to resample.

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

    is_sample: ClassVar[bool] = True
    """Whether `counts` are numbers of choices, rather than exact probabilities."""

    _kinds: ClassVar[dict[str, type[Expert]]] = {}

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            Expert._kinds[kind] = cls

    def __post_init__(self) -> None:
        if type(self) is Expert:
            object.__setattr__(self, "__class__", self._kinds[self.kind])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # format 1 has one class for all kinds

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
            ``done`` or ``terminated``, and ``truncated``.
        infer_actions : bool
            Whether to fill in each missing action that is the only one able to make its move.
        """
        steps = read_trajectories(mdp, trajectories)
        if infer_actions:
            steps = steps.with_inferred_actions(mdp)
        return Expert(mdp, "trajectories", steps.counts(mdp), steps)

    @classmethod
    def from_counts(cls, mdp: MDP, counts: ArrayLike) -> Expert:
        """An expert known by how often each action was chosen in each state, of shape (S, A)."""
        counts = aligned(counts, "counts", mdp.state_labels, mdp.action_labels, fill=0.0)
        table = as_floats(counts, "counts")
        if table.shape != (mdp.n_states, mdp.n_actions):
            raise InputError(
                f"counts must have shape ({mdp.n_states}, {mdp.n_actions}), not {table.shape}."
            )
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

    def __repr__(self) -> str:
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
            if self.mdp is not mdp.base:
                return self.on(mdp.base).on(mdp)
            return self._lifted(mdp).within(self.horizon)
        if (mdp.n_states, mdp.n_actions) != (self.mdp.n_states, self.mdp.n_actions):
            raise InputError(f"The expert belongs to {self.mdp}, not to {mdp}.")
        self.mdp.state_labels.require_same(mdp.state_labels, "the expert")
        self.mdp.action_labels.require_same(mdp.action_labels, "the expert")
        return self._rebuilt(mdp).within(self.horizon)

    def _lifted(self, mdp: Remembering) -> Expert:
        return self._rebuilt(mdp)

    def within(self, horizon: int | None) -> Expert:
        """The same evidence, of an expert who knew that it had so many choices."""
        if horizon is None:
            return self
        sweeps.require_horizon(self.mdp, horizon)
        if self.horizon not in (None, horizon):
            raise InputError(f"The expert has a horizon of {self.horizon:,}, not {horizon:,}.")
        if not self.mdp.has_table:
            raise InputError("A horizon needs a transition table. Make one with estimate_mdp.")
        self._require_within(horizon)
        return replace(self, horizon=int(horizon))

    def _require_within(self, horizon: int) -> None:
        pass

    def _rebuilt(self, mdp: MDP) -> Expert:
        raise NotImplementedError

    @classmethod
    def joined(cls, union: MDP, members: Sequence[Member]) -> Expert:
        """One expert of this kind, from several whose MDPs lie side by side in `union`."""
        table = np.zeros((union.n_states, union.n_actions))
        for member in members:
            own = member.expert.mdp
            table[member.offset + own.pair_state, member.actions[own.pair_action]] = (
                member.expert.counts
            )
        return Expert(union, members[0].expert.kind, table[union.pair_state, union.pair_action])

    def default(self) -> Default:
        """The objective that `Model.solve` uses if it is given none."""
        if not self.has_actions:
            return Default("max-margin", {}, "the expert's actions are unknown")
        if not self.mdp.has_table:
            return Default("max-margin", {}, "there is no transition table")
        return self._default_for_choices()

    def _default_for_choices(self) -> Default:
        raise NotImplementedError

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
        return np.where(self.observed, self.policy.argmax(axis=1), -1)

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

    @property
    def start(self) -> Floats:
        """The MDP's start distribution if it was given one, or else the trajectories'."""
        return self.mdp.start

    @property
    def ended(self) -> Mask:
        """Whether each trajectory reached the end of its episode, or else was cut off."""
        return np.zeros(0, dtype=bool)

    @property
    def n_units(self) -> int:
        """How many independent units there are to resample or set aside; 0 if none are known."""
        return 0

    def take(self, units: Indices) -> Expert:
        """The expert as seen in these units alone, which may repeat."""
        raise NotImplementedError

    def require_fits(self, features: Features) -> None:
        """Raise `InputError` if the evidence was recorded for other features."""

    def require_ending(self) -> None:
        """Raise `InputError` if the expert's episodes never end from some state."""
        policies.require_ending(self.mdp, self.possible, "under the expert's actions")

    def feature_expectations(self, features: Any = "states") -> Floats:
        """``mu_E = E sum_t discount^t phi_t``: exact for a policy, the mean of trajectories."""
        mdp, basis = self.mdp, as_features(self.mdp, features)
        if not self.is_complete:
            reached = bellman.reachable(mdp, self.start > 0, self.counts)
            unknown = reached & ~self.observed & ~mdp.is_terminal
            if unknown.any():
                raise InputError(
                    "Feature expectations need the expert's action wherever it goes, but it is "
                    f"unknown in {mdp.state_labels.describe(first(unknown))}. Give that action, "
                    "a start distribution that avoids the state, or trajectories."
                )
        filled = np.where(self.observed[mdp.pair_state], self.counts, 1.0)
        chain = policies.Chain(mdp, policies.normalise(mdp, filled))
        return basis.expectations(chain.occupancy(self.start), self.start)

    def continued(self, features: Features) -> Continued:
        """The feature expectations, with any trajectory that was cut off continued."""
        return Continued(self.feature_expectations(features))


class Member(NamedTuple):
    """An expert in a pool: where its states, actions and features go, and its share of starts."""

    expert: Expert
    features: Features
    offset: int
    actions: Indices
    widen: Sparse
    share: float
