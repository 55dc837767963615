"""Reading an MDP from a table of transitions or from a log."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, Indices, Mask, as_floats, sums_to_one
from irl_cvx.mdp.estimation import NOTHING_TO_LEARN, count_steps
from irl_cvx.mdp.labels import Labels
from irl_cvx.mdp.process import MDP
from irl_cvx.tables.header import Layout, Renames
from irl_cvx.tables.slips import misspelt_states, respelt_actions
from irl_cvx.tables.sources import MOST_CELLS, Source
from irl_cvx.tables.steps import Steps
from irl_cvx.tables.table import STOP_ROLES, Table, first_alike, warn

MOVE_ROLES = ("state", "action", "next_state")


def read_mdp(
    path: Source,
    discount: float,
    *,
    start: Any = None,
    columns: Renames | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
) -> MDP:
    """Read an MDP from a table with a row per ``state, action, next_state``.

    - Transitions: each possible move once, optionally with ``probability`` (1 if absent) and
      ``terminated``.
    - A log: a row per step taken, optionally with ``trajectory``, ``step``, ``terminated`` or
      ``done``, and ``truncated``. The probabilities are estimated by counting, and the MDP's
      ``notes`` say how thin the counts are.

    A state that appears only as a next state is terminal. Labels are integers, ordered by value,
    or else text or tuples, in order of first appearance.

    Parameters
    ----------
    path : str, path or DataFrame
        A text file separated by commas, semicolons or tabs, or an .xlsx workbook.
    discount : float
    start : list of labels, mapping of label to probability, or array of float, optional
        Where episodes begin. Listed states are equally likely; an array has an entry per state.
    columns : mapping, optional
        The table's names for the standard columns, as in ``{"state": "junction"}``.
        ``{name: None}`` leaves a column out.
    encoding : str
        The encoding of a text file.
    decimal : {".", ","}, optional
        The decimal mark, for a table that leaves a number such as 1,234 in doubt.
    sheet : str, optional
        The sheet, for a workbook in which several have the required columns.

    Warns
    -----
    IRLWarning
        If a next state looks misspelt. For a log, also if a state is terminal only because it
        was never left, if many steps are in states where only one action was tried, or if
        ``done`` may be a time limit.
    """
    optional, foreign = ("probability", *STOP_ROLES), ("trajectory", "step", "count")
    layout = Layout(MOVE_ROLES, optional, columns, foreign)
    table = Table(path, layout, encoding=encoding, decimal=decimal, sheet=sheet)
    steps, states, actions = labelled_steps(table)
    is_log, doubts = tell_log(steps)
    mdp, more_doubts = (counted_mdp if is_log else _listed_mdp)(
        steps, states, actions, discount, start
    )
    warn(doubts + more_doubts)
    return mdp


def labelled_steps(table: Table) -> tuple[Steps, Labels, Labels]:
    """The rows as indices, and the states and the actions that they name."""
    state_names, (state, next_state) = table.labels(table["state"], table["next_state"])
    action_names, (action,) = table.labels(table["action"])
    if len(state_names) * len(action_names) > MOST_CELLS:
        raise InputError(
            f"{table.name} has {len(state_names):,} states and {len(action_names):,} actions, and "
            f"the limit for their product is {MOST_CELLS:,}. Reuse action labels from state to "
            "state."
        )
    states = Labels("state", len(state_names), state_names)
    actions = Labels("action", len(action_names), action_names)
    return Steps(table, state, action, next_state), states, actions


def tell_log(steps: Steps) -> tuple[bool, list[str]]:
    """Whether the rows are steps taken and not a list of possible moves, and any doubt of it."""
    table = steps.table
    if "probability" in table:
        return False, []
    if steps.has_run_columns:
        return True, []
    earlier = first_alike(steps.pairs)
    outcome = 2 * steps.next_state + steps.marked_ends
    differs = outcome != outcome[earlier]
    if not differs.any():  # both readings give the same probabilities
        n_repeats = np.count_nonzero(earlier != np.arange(len(table)))
        return bool(n_repeats > len(table) / 2 or (n_repeats and steps.mostly_follow_on)), []
    if len(np.unique(2 * steps.moves + steps.marked_ends)) < len(table):
        return True, []

    def cause(row: int) -> str:
        return (
            f"{_pair(table, row)} has another outcome on {table.place(earlier[row])}, and no row "
            "repeats. If these are transitions, add a 'probability' column, or name yours with "
            "the columns option. If they are a log, add a 'trajectory' column."
        )

    if "count" in table or not steps.follow_on.any():
        table.refuse(differs, cause)
    return True, table.doubts(differs, lambda row: f"{cause(row)} They were counted as a log.")


def counted_mdp(
    steps: Steps, states: Labels, actions: Labels, discount: float, start: Any
) -> tuple[MDP, list[str]]:
    """The MDP that a log shows, and the doubts that deserve a warning."""
    ends, on_done = steps.ends
    doubts = _check_dead_ends(steps, states, ends) + on_done
    doubts += respelt_actions(steps.table, actions, steps.action)
    mdp, on_counts = count_steps(
        steps.state,
        steps.action,
        steps.next_state,
        ends,
        discount,
        shape=(len(states), len(actions)),
        start=None if start is None else _start_distribution(start, states),
        state_labels=states,
        action_labels=actions,
    )
    mdp.notes += tuple(on_done)
    doubts += [note for note in mdp.notes if note == NOTHING_TO_LEARN]
    return mdp, doubts + on_counts


def _listed_mdp(
    steps: Steps, states: Labels, actions: Labels, discount: float, start: Any
) -> tuple[MDP, list[str]]:
    ends, next_state = steps.marked_ends, steps.next_state
    doubts = _check_dead_ends(steps, states, ends)
    _, firsts, pair = np.unique(steps.pairs, return_index=True, return_inverse=True)
    if "probability" in steps.table:
        probability = _probabilities(steps.table, pair)
    else:
        probability = np.bincount(firsts, minlength=len(pair)).astype(float)  # the rest repeat them
    shape = (len(firsts), len(states))
    continuing, ending = (
        sp.coo_array((probability[part], (pair[part], next_state[part])), shape)
        for part in (~ends, ends)
    )
    mdp = MDP.from_pairs(
        steps.state[firsts],
        steps.action[firsts],
        continuing,
        discount,
        ending=ending,
        start=None if start is None else _start_distribution(start, states),
        state_labels=states,
        action_labels=actions,
    )
    return mdp, doubts


def _check_dead_ends(steps: Steps, states: Labels, ends: Mask) -> list[str]:
    """A lost or mistyped next state has no rows of its own, and would become terminal."""
    has_rows = np.bincount(steps.state, minlength=len(states)) > 0
    leads_nowhere = ~has_rows[steps.next_state] & ~ends
    if not leads_nowhere.any() or not isinstance(states[0], str):
        return []
    steps.table.refuse_missing_integers(steps.table["next_state"], list(states), leads_nowhere)
    return misspelt_states(steps.table, states, has_rows, steps.next_state, leads_nowhere)


def _pair(table: Table, row: int) -> str:
    return f"state {table['state'].text(row)!r}, action {table['action'].text(row)!r}"


def _probabilities(table: Table, pair: Indices) -> Floats:
    probability = table.weights(table["probability"])
    totals = np.bincount(pair, probability)
    broken = (totals > 0) & ~sums_to_one(totals, np.bincount(pair, probability > 0))
    table.refuse(
        broken[pair],
        lambda row: (
            f"the probabilities of {_pair(table, row)} sum to {totals[pair[row]]:.6g}. "
            "They must sum to 1: look for a missing or repeated row. If this is a log, leave the "
            "column out."
        ),
    )
    return probability


def _start_distribution(start: Any, states: Labels) -> Floats:
    import pandas as pd

    is_series = isinstance(start, pd.Series) and start.dtype.kind == "f"
    if isinstance(start, Mapping) or is_series:
        labels = list(start.keys())
        shares = as_floats([start[label] for label in labels], "start")
    else:
        is_one_label = isinstance(start, str) or (isinstance(start, tuple) and start in states)
        labels = list(start) if np.iterable(start) and not is_one_label else [start]
        if not labels:
            raise InputError("start lists no state.")
        if any(isinstance(label, float | np.floating) for label in labels):
            return as_floats(labels, "start")
        shares = np.full(len(labels), 1 / len(labels))
    positions = [states.position(label) for label in labels]
    times = np.bincount(positions)
    if times.max(initial=0) > 1:
        raise InputError(
            f"start lists {states.describe(times.argmax())} more than once. For unequal chances, "
            "give a mapping from label to probability, or an array of floats."
        )
    distribution = np.zeros(len(states))
    distribution[positions] = shares
    return distribution
