"""Trajectories from a DataFrame with a row per step, without importing pandas."""

from typing import Any

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Indices, as_indices, first, warn
from irl_cvx.mdp.labels import Labels
from irl_cvx.mdp.process import MDP
from irl_cvx.mdp.trajectories import Trajectories, as_flags

_OUTCOMES = ("next_state", "done", "terminated", "truncated")


def read_frame(mdp: MDP, frame: Any) -> Trajectories:
    """The checked trajectories of a DataFrame, whose states and actions are labels."""
    lengths, order = _runs(frame)
    states = mdp.state_labels.positions(frame["state"])[order]
    steps = Trajectories(lengths, states, _optional(frame, "action", mdp.action_labels)[order])
    outcomes = [name for name in _OUTCOMES if name in frame.columns]
    if not outcomes:
        return steps.checked(mdp)
    try:
        flags = {
            name: as_flags(frame[name].astype(object).where(frame[name].notna(), 0), name)[order]
            for name in outcomes
            if name != "next_state"
        }
        done, truncated = flags.get("terminated", flags.get("done")), flags.get("truncated")
        if done is not None and truncated is not None and "terminated" not in flags:
            done = done & ~truncated
        following = _optional(frame, "next_state", mdp.state_labels)[order]
        return steps.closed(mdp, following, done, truncated).checked(mdp)
    except InputError as error:
        plain = steps.checked(mdp)
        warn(f"The DataFrame is read without {', '.join(outcomes)}, which do not fit. {error}")
        return plain


def _runs(frame: Any) -> tuple[Indices, Indices]:
    """The length of each trajectory, and the order of the rows that lays them end to end."""
    for name in ("trajectory", "state"):
        if name not in frame.columns:
            raise InputError(
                f"The DataFrame has no column {name!r}. It needs trajectory and state, and may "
                f"have action, step, {', '.join(_OUTCOMES)}. For other tables, use read_expert."
            )
    keys = ["trajectory", "step"] if "step" in frame.columns else ["trajectory"]
    blank = frame[[*keys, "state"]].isna().any(axis=1)
    if blank.any():
        raise InputError(f"Row {blank.idxmax()} lacks its trajectory, step or state.")
    if not len(frame):
        raise InputError("There are no trajectories.")
    owner = frame["trajectory"].factorize()[0]
    if "step" not in keys:
        return np.bincount(owner), np.argsort(owner, kind="stable")
    step = as_indices(frame["step"], "The column 'step'")
    order = np.lexsort((step, owner))
    strides = np.diff(step[order])
    broken = (np.diff(owner[order]) == 0) & (strides != 1)
    if broken.any():
        row = frame.index[order[first(broken) + 1]]
        fault = "skips" if strides[first(broken)] else "repeats"
        raise InputError(f"Row {row} {fault} a step of its trajectory. Steps count up by one.")
    return np.bincount(owner), order


def _optional(frame: Any, name: str, labels: Labels) -> Indices:
    """A column of labels as indices, with -1 where it, or an entry of it, is missing."""
    indices = np.full(len(frame), -1)
    if name in frame.columns:
        given = np.array(frame[name].notna())
        if labels.are_positions or -1 not in labels:
            given &= ~np.asarray(frame[name].isin([-1]))
        indices[given] = labels.positions(frame[name][given])
    return indices
