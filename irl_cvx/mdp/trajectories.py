"""Recorded trajectories, laid end to end and checked against the MDP."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, Indices, Mask, Sparse, as_floats, entry_rows, first, warn
from irl_cvx.mdp.dynamics import Dynamics
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.policies import unusable_action

Moves: TypeAlias = tuple[Indices, Indices, Indices]
"""States, their pairs or -1, and the states that follow."""


@dataclass(frozen=True, eq=False)
class Trajectories:
    """The steps of all trajectories, one after another.

    Attributes
    ----------
    lengths : ndarray of int, shape (n,)
    states, actions : ndarray of int, shape (sum(lengths),)
        Indices. An action is -1 where none was recorded.
    ended : ndarray of bool, shape (n,), or None
        Whether each trajectory reached the end of its episode, or else was cut off. If it is
        None, `checked` reads it from the last steps.
    """

    lengths: Indices
    states: Indices
    actions: Indices
    ended: Mask | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def starts(self) -> Indices:
        """The position of each trajectory's first step."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def times(self) -> Indices:
        """Each step's position within its trajectory."""
        return np.arange(len(self.states)) - np.repeat(self.starts, self.lengths)

    @property
    def owners(self) -> Indices:
        """Each step's trajectory."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def n_choices(self) -> Indices:
        """Each trajectory's length, without a last state in which no action was recorded."""
        return np.asarray(self.lengths - (self.actions[self.is_last] < 0))

    @property
    def is_last(self) -> Mask:
        """Whether each step closes its trajectory."""
        is_last = np.zeros(len(self.states), dtype=bool)
        is_last[np.cumsum(self.lengths) - 1] = True
        return is_last

    def take(self, chosen: Any) -> Trajectories:
        """The trajectories with these indices, which may repeat."""
        lengths = self.lengths[chosen]
        shift = self.starts[chosen] - (np.cumsum(lengths) - lengths)
        steps = np.arange(lengths.sum()) + np.repeat(shift, lengths)
        ended = None if self.ended is None else self.ended[chosen]
        return Trajectories(lengths, self.states[steps], self.actions[steps], ended)

    def counts(self, mdp: Dynamics) -> Floats:
        """How often each pair was chosen."""
        pairs = mdp.pair_index(self.states, self.actions)
        return np.bincount(pairs[pairs >= 0], minlength=mdp.n_pairs).astype(float)

    def feature_expectations(self, features: Features) -> Floats:
        """The mean over trajectories of ``sum_t discount^t phi_t``."""
        return np.asarray(self.visits(features).sum(axis=0) / len(self) @ features.matrix)

    def feature_sums(self, features: Features) -> Sparse:
        """``sum_t discount^t phi_t``, with a row per trajectory."""
        return sp.csr_array(self.visits(features) @ features.matrix)

    def visits(self, features: Features) -> Sparse:
        """Each trajectory's discounted visits to the states or pairs that have the features."""
        mdp, owners = features.mdp, self.owners
        weights = mdp.discount**self.times
        pairs = mdp.pair_index(self.states, self.actions)

        def tally(steps: Any, places: Indices, size: int) -> Sparse:
            return sp.csr_array((weights[steps], (owners[steps], places[steps])), (len(self), size))

        if not features.on_states:
            if ((pairs < 0) & ~self.is_last).any() or (pairs < 0).all():
                raise InputError(
                    "Features of actions need trajectories with actions, but some steps have "
                    "none. Record the actions, pass infer_actions=True to from_trajectories if the "
                    "moves tell them, or use features of states."
                )
            return tally(pairs >= 0, pairs, mdp.n_pairs)
        visits = tally(slice(None), self.states, mdp.n_states)
        if mdp.has_table:  # a last action that surely ends the episode implies where it arrives
            closing = np.flatnonzero(self.is_last & (pairs >= 0))
            closing = closing[np.diff(mdp.continuing.indptr)[pairs[closing]] == 0]
            came_on = _chances(mdp, mdp.continuing, self._moves(mdp, closing - 1)) > 0
            is_first = self.times[closing] == 0
            closing = closing[is_first | (pairs[closing - 1] < 0) | came_on]
            visits = visits + mdp.discount * tally(closing, pairs, mdp.n_pairs) @ mdp.ending
        return visits

    def _moves(self, mdp: Dynamics, steps: Indices) -> Moves:
        """The moves from these steps to the next. Step -1 is the last, and leads to the first."""
        states = self.states[steps]
        return states, mdp.pair_index(states, self.actions[steps]), self.states[steps + 1]

    def closed(
        self,
        mdp: Dynamics,
        following: Indices,
        done: Mask | None = None,
        truncated: Mask | None = None,
    ) -> Trajectories:
        """Use what each step recorded of its outcome: close each run with the state arrived at.

        `following` is each step's next state, or -1. `done` marks the step that ended the
        episode, and `truncated` the one at which it was cut off.
        """
        is_last, last = self.is_last, np.cumsum(self.lengths) - 1
        breaks = ~is_last & (following != -1) & (following != np.roll(self.states, -1))
        if breaks.any():
            step = first(breaks)
            raise InputError(
                f"{self._describe(step)} has a next state that is not the state of the step after "
                "it. Check the order of the steps, or start a new trajectory there."
            )
        only_arrives = is_last & (
            (self.actions < 0) & (following < 0) | mdp.is_terminal.take(self.states, mode="clip")
        )
        may_stop = is_last | np.roll(only_arrives, -1)
        for flags in (done, truncated):
            if flags is not None and (flags & ~may_stop).any():
                raise InputError(
                    f"{self._describe(first(flags & ~may_stop))} is marked as the last of its "
                    "episode, but the trajectory goes on. Start a new trajectory there."
                )
        ended = None
        if done is not None:
            ended = np.logical_or.reduceat(done, self.starts)
        elif truncated is not None:
            ended = ~np.logical_or.reduceat(truncated, self.starts)
        grows = (following[last] != -1) & ~only_arrives[last]
        states = np.insert(self.states, last[grows] + 1, following[last[grows]])
        actions = np.insert(self.actions, last[grows] + 1, -1)
        return Trajectories(self.lengths + grows, states, actions, ended)

    def with_inferred_actions(self, mdp: Dynamics) -> Trajectories:
        """Fill in each missing action that is the only one able to make its move."""
        steps = np.flatnonzero(~self.is_last & (self.actions < 0))
        moves = mdp.continuing + mdp.ending
        pairs = entry_rows(moves)
        keys, entry, n_makers = np.unique(
            mdp.pair_state[pairs] * mdp.n_states + moves.indices,
            return_index=True,
            return_counts=True,
        )
        move = np.searchsorted(keys, self.states[steps] * mdp.n_states + self.states[steps + 1])
        is_told = n_makers[move] == 1
        if not is_told.all():
            warn(
                f"{np.sum(~is_told):,} of {len(steps):,} moves can be made by several actions, so "
                f"theirs stay unknown, and the others may be an unfair sample. The first is at "
                f"{self._describe(steps[first(~is_told)]).lower()}."
            )
        actions = self.actions.copy()
        actions[steps[is_told]] = mdp.pair_action[pairs[entry[move[is_told]]]]
        return replace(self, actions=actions)

    def checked(self, mdp: Dynamics, describe: Callable[[int], str] | None = None) -> Trajectories:
        """Raise `InputError` at the first impossible step; drop actions after an episode's end.

        `describe` names a step by its position, for example by a file and a line.
        """
        where = describe or self._describe
        outside = (self.states < 0) | (self.states >= mdp.n_states)
        if outside.any():
            step = first(outside)
            state = self.states[step]
            hint = " Integers are indices: give labels as text." * (state in mdp.state_labels)
            raise InputError(
                f"{where(step)} has state {state}, outside 0 to {mdp.n_states - 1}.{hint}"
            )
        actions = np.where(mdp.is_terminal[self.states], -1, self.actions)
        pairs = mdp.pair_index(self.states, actions)
        unusable = (pairs < 0) & (actions != -1)
        if unusable.any():
            step = first(unusable)
            problem = unusable_action(mdp, self.states[step], actions[step])
            raise InputError(f"{where(step)} takes {problem}.")
        if mdp.has_table:
            actions[self._arrivals(mdp, pairs, where)] = -1
        checked = Trajectories(self.lengths, self.states, actions, self.ended)
        return replace(checked, ended=checked.endings(mdp))

    def endings(self, mdp: Dynamics) -> Mask:
        """Whether each trajectory ended: as recorded, unless the MDP says otherwise.

        A time limit is often recorded as an end. Where the MDP cannot end, it is a cut-off.
        """
        last = np.cumsum(self.lengths) - 1
        state, action = self.states[last], self.actions[last]
        arrival = self._moves(mdp, last - 1)
        arrives = (action < 0) & (self.lengths > 1)
        by_known_action = arrives & (arrival[1] >= 0)
        if not mdp.has_table:
            return by_known_action if self.ended is None else self.ended
        pair = mdp.pair_index(state, action)
        will_end, will_go_on = (
            (pair >= 0) & (np.diff(moves.indptr)[pair] > 0)
            for moves in (mdp.ending, mdp.continuing)
        )
        can_end, can_go_on = (
            arrives & (_chances(mdp, moves, arrival) > 0) for moves in (mdp.ending, mdp.continuing)
        )
        surely = mdp.is_terminal[state] | will_end & ~will_go_on | can_end & ~can_go_on
        if self.ended is None:
            return np.asarray(surely | can_end & by_known_action)
        return np.asarray(surely | self.ended & (can_end | will_end))

    def _arrivals(self, mdp: Dynamics, pairs: Indices, where: Callable[[int], str]) -> Indices:
        """The steps that an action reached by ending the episode. Impossible moves are refused."""
        is_last = self.is_last
        goes_on = _chances(mdp, mdp.continuing, (self.states[:-1], pairs[:-1], self.states[1:])) > 0
        stops = np.flatnonzero(~goes_on & ~is_last[:-1])
        ends = (
            _chances(mdp, mdp.ending, (self.states[stops], pairs[stops], self.states[stops + 1]))
            > 0
        )
        broken = ~(ends & is_last[stops + 1])
        if not broken.any():
            return np.asarray(stops[pairs[stops] >= 0] + 1)
        step, states = int(stops[first(broken)]), mdp.state_labels
        origin = (
            mdp.describe_pair(pairs[step])
            if pairs[step] >= 0
            else states.describe(self.states[step])
        )
        target = states.describe(self.states[step + 1])
        if ends[first(broken)]:
            raise InputError(
                f"{where(step)} ends the episode, going from {origin} to {target}, "
                "but the trajectory goes on. Start a new trajectory there."
            )
        raise InputError(
            f"{where(step)} goes from {origin} to {target}, which the MDP makes "
            "impossible. Check the order of the steps, or add that transition."
        )

    def _describe(self, step: int) -> str:
        trajectory = np.searchsorted(self.starts, step, side="right") - 1
        return f"Trajectory {trajectory}, step {step - self.starts[trajectory]}"


def _chances(mdp: Dynamics, matrix: Sparse, moves: Moves) -> Floats:
    """Each move's entry in `matrix`; summed over the state's actions where the pair is -1."""
    states, pairs, following = moves
    chances = _entries(matrix, pairs.clip(0), following)
    unknown = np.flatnonzero(pairs < 0)
    chances[unknown] = 0
    unknown = unknown[~mdp.is_terminal[states[unknown]]]
    if len(unknown):
        by_any_action = mdp.by_state(np.ones(mdp.n_pairs)) @ matrix
        by_any_action.sort_indices()
        chances[unknown] = _entries(by_any_action, states[unknown], following[unknown])
    return chances


def _entries(matrix: Sparse, rows: Indices, columns: Indices) -> Floats:
    return np.asarray(matrix[rows, columns]).ravel() if len(rows) else np.zeros(0)


def as_flags(values: Any, what: str) -> Mask:
    """Truth values, which may be written 0 and 1."""
    numbers = as_floats(values, what)
    broken = (numbers != 0) & (numbers != 1)
    if broken.any():
        raise InputError(f"{what} must be True or False, not {numbers.flat[first(broken)]:g}.")
    return np.asarray(numbers == 1)
