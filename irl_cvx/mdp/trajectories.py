"""Recorded trajectories, laid end to end and checked against the MDP."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, Indices, Mask, Sparse, as_indices, first
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.labels import Labels
from irl_cvx.mdp.policies import unusable_action
from irl_cvx.mdp.process import MDP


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
    def is_last(self) -> Mask:
        """Whether each step closes its trajectory."""
        return np.append(self.times[1:] == 0, True)

    def take(self, chosen: Any) -> Trajectories:
        """The trajectories with these indices, which may repeat."""
        lengths = self.lengths[chosen]
        shift = self.starts[chosen] - (np.cumsum(lengths) - lengths)
        steps = np.arange(lengths.sum()) + np.repeat(shift, lengths)
        ended = None if self.ended is None else self.ended[chosen]
        return Trajectories(lengths, self.states[steps], self.actions[steps], ended)

    def counts(self, mdp: MDP) -> Floats:
        """How often each pair was chosen."""
        pairs = mdp.pair_index(self.states, self.actions)
        return np.bincount(pairs[pairs >= 0], minlength=mdp.n_pairs).astype(float)

    def feature_expectations(self, features: Features) -> Floats:
        """The mean over trajectories of ``sum_t discount^t phi_t``."""
        mdp = features.mdp
        weights = mdp.discount**self.times / len(self)
        pairs = mdp.pair_index(self.states, self.actions)
        if not features.on_states:
            if ((pairs < 0) & ~self.is_last).any() or (pairs < 0).all():
                raise InputError(
                    "Features of actions need trajectories with actions, but some steps have "
                    "none. Record the actions, or use features of states."
                )
            taken = pairs >= 0
            return np.asarray(
                np.bincount(pairs[taken], weights[taken], mdp.n_pairs) @ features.matrix
            )
        visits = np.bincount(self.states, weights, mdp.n_states)
        if mdp.has_table:  # a last action that surely ends the episode implies where it arrives
            closing = np.flatnonzero(self.is_last & (pairs >= 0) & ~self._arrivals(mdp, pairs))
            closing = closing[np.diff(mdp.continuing.indptr)[pairs[closing]] == 0]
            visits = visits + mdp.discount * weights[closing] @ mdp.ending[pairs[closing]]
        return np.asarray(visits @ features.matrix)

    def _arrivals(self, mdp: MDP, pairs: Indices) -> Mask:
        """The steps that can only have been reached by ending the episode."""
        arrivals = np.zeros(len(pairs), dtype=bool)
        moves = np.flatnonzero(~self.is_last & (pairs >= 0))
        arrivals[moves + 1] = _entries(mdp.continuing, pairs[moves], self.states[moves + 1]) == 0
        return arrivals

    def checked(self, mdp: MDP, describe: Callable[[int], str] | None = None) -> Trajectories:
        """Raise `InputError` at the first impossible step; drop actions after an episode's end.

        `describe` names a step by its position, for example by a file and a line.
        """
        where = describe or self._describe
        outside = (self.states < 0) | (self.states >= mdp.n_states)
        if outside.any():
            step = first(outside)
            raise InputError(
                f"{where(step)} has state {self.states[step]}, outside 0 to {mdp.n_states - 1}."
            )
        actions = np.where(mdp.is_terminal[self.states], -1, self.actions)
        pairs = mdp.pair_index(self.states, actions)
        unusable = (pairs < 0) & (actions != -1)
        if unusable.any():
            step = first(unusable)
            problem = unusable_action(mdp, self.states[step], actions[step])
            raise InputError(f"{where(step)} takes {problem}.")
        if mdp.has_table:
            self._require_possible_moves(mdp, pairs, where)
            actions[self._arrivals(mdp, pairs)] = -1
        checked = Trajectories(self.lengths, self.states, actions, self.ended)
        return replace(checked, ended=checked.endings(mdp))

    def endings(self, mdp: MDP) -> Mask:
        """Whether each trajectory ended: as recorded, or else as its last steps show."""
        last = np.cumsum(self.lengths) - 1
        state, action = self.states[last], self.actions[last]
        came_by = mdp.pair_index(self.states[last - 1], self.actions[last - 1])
        is_arrival = (action < 0) & (self.lengths > 1) & (came_by >= 0)
        if not mdp.has_table:
            return is_arrival if self.ended is None else self.ended
        pair = mdp.pair_index(state, action)
        surely = mdp.is_terminal[state] | (pair >= 0) & (np.diff(mdp.continuing.indptr)[pair] == 0)
        can_end, can_go_on = (
            is_arrival & (_entries(moves, came_by.clip(0), state) > 0)
            for moves in (mdp.ending, mdp.continuing)
        )
        if self.ended is None:
            return np.asarray(surely | can_end)
        return np.asarray(surely | self.ended | can_end & ~can_go_on)

    def _require_possible_moves(
        self, mdp: MDP, pairs: Indices, where: Callable[[int], str]
    ) -> None:
        is_last = self.is_last
        moves = np.flatnonzero(~is_last)
        pair, state, following = pairs[moves], self.states[moves], self.states[moves + 1]
        chances = []
        for matrix in (mdp.continuing, mdp.ending):
            chance = _entries(matrix, pair.clip(0), following)
            if (pair < 0).any():
                by_any_action = mdp.by_state(np.ones(mdp.n_pairs)) @ matrix
                chance = np.where(pair < 0, _entries(by_any_action, state, following), chance)
            chances.append(chance)
        goes_on, ends = chances[0] > 0, chances[1] > 0
        broken = ~goes_on & ~(ends & is_last[moves + 1])
        if not broken.any():
            return
        move = first(broken)
        origin = (
            mdp.describe_pair(pair[move])
            if pair[move] >= 0
            else mdp.state_labels.describe(state[move])
        )
        target = mdp.state_labels.describe(following[move])
        if ends[move]:
            raise InputError(
                f"{where(int(moves[move]))} ends the episode, going from {origin} to {target}, "
                "but the trajectory goes on. Start a new trajectory there."
            )
        raise InputError(
            f"{where(int(moves[move]))} goes from {origin} to {target}, which the MDP makes "
            "impossible. Check the order of the steps, or add that transition."
        )

    def _describe(self, step: int) -> str:
        trajectory = np.searchsorted(self.starts, step, side="right") - 1
        return f"Trajectory {trajectory}, step {step - self.starts[trajectory]}"


def _entries(matrix: Sparse, rows: Indices, columns: Indices) -> Floats:
    return np.asarray(matrix[rows, columns]).ravel() if len(rows) else np.zeros(0)


def read_trajectories(mdp: MDP, trajectories: Any) -> Trajectories:
    """Read a list of trajectories or a DataFrame, unchecked."""
    if isinstance(trajectories, Trajectories):
        return trajectories
    if hasattr(trajectories, "columns"):
        return _from_frame(mdp, trajectories)
    if not np.iterable(trajectories) or isinstance(trajectories, str):
        raise InputError("trajectories must be a list or a DataFrame. For a file, use read_expert.")
    tables = [_steps(mdp, steps, number) for number, steps in enumerate(trajectories)]
    if not tables:
        raise InputError("There are no trajectories.")
    steps = np.concatenate(tables)
    return Trajectories(np.array([len(table) for table in tables]), steps[:, 0], steps[:, 1])


def _steps(mdp: MDP, steps: Any, number: int) -> Indices:
    """One trajectory as rows of (state, action)."""
    what = f"Trajectory {number}"
    if not np.iterable(steps) or isinstance(steps, str):
        raise InputError(f"{what} is not a sequence of steps. Wrap a single trajectory in a list.")
    if not isinstance(steps, np.ndarray):
        steps = list(steps)
        if len(steps) > 1 and np.ndim(steps[0]) == 1 and np.size(steps[-1]) == 1:
            steps[-1] = (np.ravel(steps[-1])[0], -1)  # a closing state without an action
        steps = np.array(steps, dtype=object)
    if not len(steps):
        raise InputError(f"{what} is empty.")
    if steps.shape[1:] not in ((), (1,), (2,)):
        raise InputError(f"{what} must hold (state, action) pairs or states, not {steps.shape}.")
    table = steps.reshape(len(steps), -1)
    actions = table[:, 1] if table.shape[1] == 2 else np.full(len(table), -1)
    return np.column_stack(
        [_indices(mdp.state_labels, table[:, 0], what), _indices(mdp.action_labels, actions, what)]
    )


def _indices(labels: Labels, column: Any, what: str) -> Indices:
    """Integers are indices and text is labels; None and -1 stand for no entry."""
    given = (column != None) & (column != -1)  # noqa: E711 (an elementwise comparison)
    indices = np.full(len(column), -1)
    is_text = given.any() and isinstance(column[first(given)], str)
    indices[given] = labels.positions(column[given]) if is_text else as_indices(column[given], what)
    return indices


def _from_frame(mdp: MDP, frame: Any) -> Trajectories:
    for name in ("trajectory", "state"):
        if name not in frame.columns:
            raise InputError(
                f"The DataFrame has no column {name!r}. It needs trajectory and state, and may "
                "have action and step."
            )
    keys = ["trajectory", "step"] if "step" in frame.columns else ["trajectory"]
    blank = frame[[*keys, "state"]].isna().any(axis=1)
    if blank.any():
        raise InputError(f"Row {blank.idxmax()} lacks its trajectory, step or state.")
    if not len(frame):
        raise InputError("There are no trajectories.")
    owner = frame["trajectory"].factorize()[0]
    order = np.argsort(owner, kind="stable")
    if "step" in keys:
        step = as_indices(frame["step"], "The column 'step'")
        order = np.lexsort((step, owner))
        strides = np.diff(step[order])
        broken = (np.diff(owner[order]) == 0) & (strides != 1)
        if broken.any():
            row = frame.index[order[first(broken) + 1]]
            fault = "skips" if strides[first(broken)] else "repeats"
            raise InputError(f"Row {row} {fault} a step of its trajectory. Steps count up by one.")
    actions = np.full(len(frame), -1)
    if "action" in frame.columns:
        given = np.array(frame["action"].notna())
        if -1 not in mdp.action_labels:
            given &= ~np.asarray(frame["action"].isin([-1]))
        actions[given] = mdp.action_labels.positions(frame["action"][given])
    states = mdp.state_labels.positions(frame["state"])
    return Trajectories(np.bincount(owner), states[order], actions[order])
