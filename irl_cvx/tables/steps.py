"""A table's rows as steps: their order in time, where runs stop, and which stops are endings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, Indices, Mask, first
from irl_cvx.tables.table import STOP_ROLES, Table

_NAME_DONE = "To say which it is, rename the column 'terminated' or 'truncated'."


@dataclass(frozen=True)
class Runs:
    """The rows in the order of time, run after run.

    `gaps` marks the rows after which a named trajectory had to be split.
    """

    order: Indices
    lengths: Indices
    gaps: Mask

    @property
    def last_rows(self) -> Indices:
        return self.order[np.cumsum(self.lengths) - 1]


@dataclass(frozen=True)
class Steps:
    """Each row's indices. An action or a next state is -1 where there is none."""

    table: Table
    state: Indices
    action: Indices
    next_state: Indices

    @property
    def has_run_columns(self) -> bool:
        """Whether some column makes sense only for steps that were taken."""
        return any(role in self.table for role in ("trajectory", "step", "truncated"))

    @property
    def pairs(self) -> Indices:
        """A key for each row's (state, action)."""
        return np.asarray(self.state * (self.action.max() + 2) + self.action + 1)

    @property
    def moves(self) -> Indices:
        """A key for each row's (state, action, next state)."""
        return np.asarray(self.pairs * (self.next_state.max() + 2) + self.next_state + 1)

    @property
    def follow_on(self) -> Mask:
        """Whether each row but the first starts where the one above it arrived."""
        return np.asarray(self.state[1:] == self.next_state[:-1])

    @property
    def mostly_follow_on(self) -> bool:
        return bool(self.follow_on.sum() > len(self.follow_on) / 2)

    @cached_property
    def flags(self) -> dict[str, Mask]:
        """The columns that stop a run, each all false if it is absent."""
        table, never = self.table, np.zeros(len(self.table), dtype=bool)
        return {role: table.flags(table[role]) if role in table else never for role in STOP_ROLES}

    @property
    def marked_ends(self) -> Mask:
        """The rows that end an episode, if the flags are taken at their word."""
        if "terminated" in self.table:
            return self.flags["terminated"]
        return self.flags["done"] & ~self.flags["truncated"]

    @cached_property
    def runs(self) -> Runs:
        order, is_last = _in_time_order(self.table)
        arrival = self.next_state[order[:-1]]
        jumps = (arrival >= 0) & (arrival != self.state[order[1:]])
        stops = np.any([*self.flags.values()], axis=0)[order[:-1]]
        has_action = (self.action >= 0)[order]
        closes = has_action[:-1] & ~has_action[1:]  # the following row is the state arrived at
        gaps = np.zeros(len(order), dtype=bool)
        if "trajectory" in self.table:
            gaps[order[:-1][jumps & ~stops & ~is_last]] = True
        lasts = np.flatnonzero(np.append(is_last | jumps | stops & ~closes, True))
        return Runs(order, np.diff(lasts, prepend=-1), gaps)

    @cached_property
    def ends(self) -> tuple[Mask, list[str]]:
        """The rows that end an episode, and the doubts about a ``done`` column that stands alone.

        Counting a time limit as an ending would give every state a false chance to end.
        """
        import pandas as pd

        table, done = self.table, self.marked_ends
        if "terminated" in table or "truncated" in table or not done.any():
            return done, []
        moves, limit = pd.Series(self.moves), self.runs.lengths.max()
        goes_on = done & moves.isin(moves[~done].unique()).to_numpy()
        at_limit = np.zeros_like(done)
        at_limit[self.runs.last_rows[self.runs.lengths == limit]] = True
        at_limit &= done
        early = done & ~at_limit
        may_be_cut = at_limit & (goes_on | ~np.isin(self.next_state, self.next_state[early]))
        shows_limit = may_be_cut & (goes_on | np.isin(self.next_state, self.state))
        # Where runs end by chance, one of them is the longest with no limit at all.
        is_limit = shows_limit.any() and (at_limit.sum() > 1 or not (goes_on & early).any())
        cut = may_be_cut & is_limit
        name = table["done"].name
        doubts = table.doubts(
            cut,
            lambda _: (
                f"{name!r} was read as a time limit and not as an ending, since it stops the "
                f"longest runs, of {limit:,} steps, in states where others go on. {_NAME_DONE}"
            ),
        )
        doubts += table.doubts(
            goes_on & ~cut,
            lambda _: (
                f"{name!r} was read as an ending by chance, since the same move goes on in other "
                f"rows, but it may be a time limit. {_NAME_DONE}"
            ),
        )
        return done & ~cut, doubts


def _in_time_order(table: Table) -> tuple[Indices, Mask]:
    """The order of the rows, and whether ``trajectory`` or ``step`` parts each from the next."""
    step = _step_numbers(table) if "step" in table else None
    if "trajectory" not in table:
        if step is None:
            return np.arange(len(table)), np.zeros(len(table) - 1, dtype=bool)
        order = np.argsort(step, kind="stable")
        if not np.diff(step[order]).all():  # each run counts anew, so only the file has the order
            order = np.arange(len(table))
        return order, np.diff(step[order]) != 1
    names, (owner,) = table.labels(table["trajectory"])
    table.refuse_missing_integers(table["trajectory"], names, suspect=True)
    order = np.argsort(owner, kind="stable")
    is_last = np.diff(owner[order]) != 0
    if step is not None and ((np.diff(step[order]) != 1) & ~is_last).any():
        order = np.lexsort((step, owner))
        _require_consecutive(table, step, order, is_last)
    return order, is_last


def _step_numbers(table: Table) -> Floats:
    column = table["step"]
    step = table.numbers(column)
    table.refuse(
        step != np.round(step), lambda row: f"the step {column.text(row)!r} is not a whole number."
    )
    return step


def _require_consecutive(table: Table, step: Floats, order: Indices, is_last: Mask) -> None:
    """Steps must count up by one, since discounting depends on them."""
    broken = ~is_last & (np.diff(step[order]) != 1)
    if broken.any():
        before, row = order[first(broken) : first(broken) + 2]
        fault = (
            f"repeats step {step[row]:.0f} of {table.place(before)}. Remove one row, or give "
            "each trajectory its own name."
            if step[row] == step[before]
            else f"jumps from step {step[before]:.0f} to step {step[row]:.0f}. Add the missing "
            "rows, or start a new trajectory there."
        )
        raise InputError(
            f"{table.where(row)}: trajectory {table['trajectory'].text(row)!r} {fault}"
        )
