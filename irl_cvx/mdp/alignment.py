"""Putting a Series or DataFrame in the order of an MDP's labels, without importing pandas."""

from typing import Any

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Indices, first, listing, warn
from irl_cvx.mdp.labels import Labels


def is_labelled(values: Any) -> bool:
    """Whether `values` is a Series or a DataFrame."""
    return hasattr(getattr(values, "index", None), "nlevels")


def is_default(index: Any) -> bool:
    """Whether this is the index that pandas supplies when it is given none."""
    is_range = type(index).__name__ == "RangeIndex"
    return is_range and index.name is None and (index.start, index.step) == (0, 1)


def aligned(
    values: Any,
    what: str,
    rows: Labels | None,
    columns: Labels | None = None,
    *,
    fill: Any = None,
    strict: bool = False,
) -> Any:
    """A Series or DataFrame as an array in the order of the labels. Anything else is unchanged.

    Parameters
    ----------
    values : object
    what : str
        What a message calls the values.
    rows, columns : Labels or None
        The labels of each axis; None leaves it as it is. With both, a Series indexed by
        (row, column) becomes a table, with `fill`, or else NaN, for the pairs that it lacks.
    fill : object, optional
        The value for a label that `values` lacks. By default that is an error.
    strict : bool
        Whether an index that does not match is refused, even if it could be read by position.
    """
    if not is_labelled(values):
        return values
    array = values.to_numpy()
    if rows is not None and columns is not None and array.ndim == 1 and is_by_pair(values, rows):
        return _unstacked(values, what, rows, columns, np.nan if fill is None else fill)
    for axis, (index, labels) in enumerate(zip(values.axes, (rows, columns), strict=False)):
        if labels is None or (axis == 1 and len(index) == 1 and labels.find(index)[0] < 0):
            continue  # a lone column may be headed by what it holds, such as "reward"
        side = f"The {'columns' if axis else 'index'} of {what}"
        order = _order(index, labels, side, may_lack=fill is not None, strict=strict)
        if order is None:
            continue
        if (order < 0).any():
            blank = np.full((1, *np.delete(array.shape, axis)), fill)
            array = np.concatenate([array, np.moveaxis(blank, 0, axis)], axis)
        array = array.take(order, axis)
    return array


def is_by_pair(values: Any, rows: Labels) -> bool:
    """Whether the last level of a MultiIndex is the action, and no part of the state's label."""
    index = values.index
    if index.nlevels == 1 or (rows.find(index[:1]) >= 0).all():
        return False
    return bool(len(index) != len(rows) or index.names[-1] == "action")


def _order(
    index: Any, labels: Labels, side: str, *, may_lack: bool, strict: bool
) -> Indices | None:
    """Where each label stands in the index, or -1. None if the index goes by position."""
    kind, can_go_by_position = labels.kind, len(index) == len(labels) and not strict
    if is_default(index):
        found = labels.find(np.arange(len(index)))
        if can_go_by_position and (found >= 0).all() and (np.diff(found) < 0).any():
            warn(
                f"{side} is pandas' default, so it is read by position, but its numbers are also "
                f"the {kind} labels in another order ({listing(labels)}). To go by label, name it "
                f"{kind!r} with rename_axis. To go by position, pass an array."
            )
        return None
    found = labels.find(index)
    counts = np.bincount(found + 1, minlength=len(labels) + 1)[1:]
    if (found < 0).any():
        unknown = index[found < 0].tolist()[0]
        problem = f"{side} has {unknown!r}, but the {kind}s are {listing(labels)}."
    elif (counts > 1).any():
        problem = f"{side} has {labels.describe(first(counts > 1))} more than once."
    elif not (may_lack or counts.all()):
        problem = f"{side} has no entry for {labels.describe(first(counts == 0))}."
    else:
        order = np.full(len(labels), -1)
        order[found] = np.arange(len(found))
        return order
    if not can_go_by_position:
        raise InputError(problem)
    has_nothing_to_match = labels.are_positions and (found < 0).all()
    if not (has_nothing_to_match or index.tolist() == list(range(len(index)))):
        warn(f"{problem} It is read by position. Correct the labels, or pass an array.")
    return None


def _unstacked(series: Any, what: str, rows: Labels, columns: Labels, fill: Any) -> Any:
    index = series.index
    try:
        at = rows.positions(index.droplevel(-1)), columns.positions(index.get_level_values(-1))
    except InputError as error:
        raise InputError(
            f"The index of {what} holds neither {rows.kind}s nor pairs of {rows.kind} and "
            f"{columns.kind}. {error}"
        ) from error
    if index.has_duplicates:
        repeated = index[index.duplicated()].tolist()[0]
        raise InputError(f"The index of {what} has {repeated!r} more than once.")
    entries = series.to_numpy()
    table = np.full((len(rows), len(columns)), fill, np.result_type(entries, float))
    table[at] = entries
    return table
