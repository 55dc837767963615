"""From a table's steps to an expert's trajectories."""

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.mdp.arrays import Indices, Mask
from irl_cvx.mdp.process import MDP
from irl_cvx.mdp.trajectories import Trajectories
from irl_cvx.tables.steps import Steps


def read_demonstrations(steps: Steps, mdp: MDP) -> tuple[Expert, list[str]]:
    """The expert whose runs close with their last next states, and the doubts about the rows."""
    table, runs = steps.table, steps.runs
    last = runs.last_rows
    arrival = np.where(mdp.is_terminal[steps.state[last]], -1, steps.next_state[last])
    is_possible, can_end = _last_moves(mdp, steps.state[last], steps.action[last], arrival)
    ended, on_endings = _endings(steps, can_end)

    closes = (arrival >= 0) & is_possible
    after = np.cumsum(runs.lengths)[closes]
    trajectories = Trajectories(
        runs.lengths + closes,
        np.insert(steps.state[runs.order], after, arrival[closes]),
        np.insert(steps.action[runs.order], after, -1),
        ended,
    )
    try:
        expert = Expert.from_trajectories(mdp, trajectories)
    except InputError:
        rows = np.insert(runs.order, after, last[closes])
        trajectories.checked(mdp, lambda step: table.where(rows[step]))  # to name the line
        raise
    on_gaps = table.doubts(
        runs.gaps,
        lambda row: (
            f"the next_state {table['next_state'].text(row)!r} is not the state of the "
            "trajectory's following row, so the trajectory was split there. Look for missing rows."
        ),
    )
    on_arrivals = table.doubts(
        _marking(steps, last[~is_possible]),
        lambda row: (
            f"the MDP makes the move to the next_state {table['next_state'].text(row)!r} "
            "impossible, so that state was left out."
        ),
    )
    return expert, on_gaps + on_arrivals + on_endings


def _last_moves(mdp: MDP, state: Indices, action: Indices, arrival: Indices) -> tuple[Mask, Mask]:
    """Whether, for all that is known, the MDP allows each move, and lets it end the episode."""
    is_possible, can_end = np.ones((2, len(state)), dtype=bool)
    if not mdp.has_table:
        return is_possible, can_end
    pair = mdp.pair_index(state, action)
    can_end[pair >= 0] = np.diff(mdp.ending.indptr)[pair[pair >= 0]] > 0
    known = (pair >= 0) & (arrival >= 0)
    if known.any():
        can_end[known] = mdp.ending[pair[known], arrival[known]] > 0
        is_possible[known] = can_end[known] | (mdp.continuing[pair[known], arrival[known]] > 0)
    return is_possible, can_end


def _endings(steps: Steps, can_end: Mask) -> tuple[Mask | None, list[str]]:
    """Whether each run ended, if the table says. The MDP settles what ``done`` leaves open."""
    table, runs = steps.table, steps.runs
    if "terminated" not in table and "done" not in table:
        if "truncated" not in table:
            return None, []
        last = runs.last_rows
        return can_end & ~steps.flags["truncated"][last] & (steps.next_state[last] >= 0), []
    starts = np.cumsum(runs.lengths) - runs.lengths
    said = np.logical_or.reduceat(steps.ends[0][runs.order], starts)
    return said & can_end, table.doubts(
        _marking(steps, runs.last_rows[said & ~can_end]) & steps.flags["terminated"],
        lambda _: (
            "the row is marked as terminated, but the MDP never ends an episode on that move, so "
            "the run was taken as cut off. Mark the move as terminated in the MDP too."
        ),
    )


def _marking(steps: Steps, rows: Indices) -> Mask:
    marked = np.zeros(len(steps.table), dtype=bool)
    marked[rows] = True
    return marked
