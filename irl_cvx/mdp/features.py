"""The features of which a reward is a weighted sum."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from irl_cvx.errors import InputError
from irl_cvx.mdp.alignment import aligned, is_by_pair, is_labelled
from irl_cvx.mdp.arrays import (
    Floats,
    Sparse,
    as_floats,
    as_sparse,
    entry_rows,
    first,
    scale_rows,
)
from irl_cvx.mdp.dynamics import Dynamics
from irl_cvx.mdp.labels import Labels
from irl_cvx.mdp.rewards import mean_over_next_states


class Features:
    """Features of one MDP's states or pairs: ``reward = matrix @ weights``.

    Parameters
    ----------
    mdp : Dynamics
    matrix : array_like or sparse matrix, shape (S, k) or (n_pairs, k)
    on_states : bool
        Whether the rows are states, or else the MDP's pairs.
    names : sequence, optional
        A name per column. By default, its position.

    Attributes
    ----------
    matrix : csr_array
    is_free : bool
        Whether every state, or every pair, has a weight of its own.
    """

    def __init__(
        self,
        mdp: Any,
        matrix: Any,
        *,
        on_states: bool = True,
        names: Iterable[Hashable] | None = None,
    ) -> None:
        self.mdp: Any = mdp
        self.on_states = on_states
        if is_labelled(matrix):
            matrix = _in_order(mdp, matrix, "features") if on_states else _by_pair(mdp, matrix)
        self.matrix = as_sparse(matrix, "features")
        n_rows, self.n_features = self.matrix.shape
        expected, unit = (mdp.n_states, "state") if on_states else (mdp.n_pairs, "pair")
        if n_rows != expected or not self.n_features:
            hint = " Transpose them." if self.n_features == expected else ""
            raise InputError(
                f"features need a row for each of the {expected} {unit}s and at least one column, "
                f"but have shape {self.matrix.shape}.{hint}"
            )
        self.is_free = False
        # State features among action features: what they collect depends on the MDP.
        self._state_part: Sparse | None = None
        self._names = None if names is None else Labels("feature", self.n_features, names)
        broken = ~np.isfinite(self.matrix.data)
        if broken.any():
            row, column = entry_rows(self.matrix)[first(broken)], self.matrix.indices[first(broken)]
            where = mdp.state_labels.describe(row) if on_states else mdp.describe_pair(row)
            raise InputError(
                f"The value of {self.names.describe(column)} in {where} is not finite."
            )

    def __repr__(self) -> str:
        return f"Features({self.n_features:,} on {'states' if self.on_states else 'actions'})"

    @cached_property
    def names(self) -> Labels:
        """The features' names. A free reward's are the labels of its states or pairs."""
        if self._names is not None or not self.is_free:
            return self._names or Labels("feature", self.n_features)
        mdp = self.mdp
        if self.on_states:
            return Labels("feature", self.n_features, mdp.state_labels)
        pairs = zip(mdp.pair_state.tolist(), mdp.pair_action.tolist(), strict=True)
        labels = ((mdp.state_labels[state], mdp.action_labels[action]) for state, action in pairs)
        return Labels("feature", self.n_features, labels)

    @cached_property
    def per_pair(self) -> Sparse:
        """What each pair collects, of shape (n_pairs, k), as in `MDP.payoffs`."""
        return _collected(self.mdp, self.matrix) if self.on_states else self.matrix

    @cached_property
    def per_terminal(self) -> Sparse:
        """What an episode that starts in a terminal state collects, of shape (S, k)."""
        if self.on_states:
            return scale_rows(self.matrix, self.mdp.is_terminal)
        return sp.csr_array((self.mdp.n_states, self.n_features))

    @cached_property
    def sizes(self) -> Floats:
        """Each feature's largest absolute value, or 1 if it is 0 everywhere."""
        sizes = abs(self.matrix).max(axis=0).toarray().ravel()
        return np.where(sizes > 0, sizes, 1.0)

    @property
    def unit(self) -> float:
        """The largest reward that a weight of 1 gives."""
        return float(np.abs(self.matrix.data).max(initial=0.0)) or 1.0

    @cached_property
    def merged(self) -> Sparse:
        """A map from weights to the reward's entries, with equal entries added into one.

        The sum and the L1 norm stay the same, in far fewer rows when features are indicators.
        """
        if self.is_free:
            return self.matrix
        probes = np.random.default_rng(0).standard_normal((self.n_features, 2))
        keys = np.ascontiguousarray(self.matrix @ probes).view(complex).ravel()
        _, examples, counts = np.unique(keys, return_index=True, return_counts=True)
        return sp.csr_array(sp.diags_array(counts.astype(float)) @ self.matrix[examples])

    @cached_property
    def spans_a_constant(self) -> bool:
        """Whether some weights pay the same at every step."""
        if self.is_free:
            return True
        matrix = self.matrix[~self.mdp.is_terminal] if self.on_states else self.matrix
        lengths = np.sqrt(matrix.power(2).sum(axis=0))
        scaled = matrix.multiply(1 / np.where(lengths > 0, lengths, 1.0)).tocsr()
        ones = np.ones(matrix.shape[0])
        fit = lsqr(scaled, ones, atol=1e-13, btol=1e-13, iter_lim=20 * len(lengths) + 100)[0]
        return bool(np.abs(scaled @ fit - ones).max() <= 1e-8)

    def read_vector(self, values: Any, what: str) -> Floats:
        """A number per feature. A Series goes by the features' names."""
        if is_labelled(values):  # naming a free reward's features takes a while
            values = aligned(values, what, self.names)
        vector = as_floats(values, what)
        if vector.shape != (self.n_features,):
            raise InputError(f"{what} must have shape ({self.n_features},), not {vector.shape}.")
        return vector

    def reward(self, weights: Any) -> Floats:
        """The reward for these weights, of shape (S,) or (S, A)."""
        entries: Floats = self.matrix @ self.read_vector(weights, "weights")
        return entries if self.on_states else self.mdp.spread(entries)

    def expectations(self, occupancy: Floats, start: Floats) -> Floats:
        """Feature expectations, from the discounted visits to each pair."""
        return np.asarray(occupancy @ self.per_pair + start @ self.per_terminal)


def as_features(mdp: Dynamics, features: Any) -> Features:
    """Read any of the forms that `Model` documents."""
    if isinstance(features, Features):
        return _rebound(mdp, features)
    if isinstance(features, str):
        return _free(mdp, features)
    if isinstance(features, Mapping) or hasattr(features, "columns"):
        return _named(mdp, features)
    if is_labelled(features):
        column, on_states = _column(mdp, 0, features)
        return Features(mdp, column, on_states=on_states)
    table = features if sp.issparse(features) else as_floats(features, "features")
    if table.ndim <= 2:
        return Features(mdp, table[:, None] if table.ndim == 1 else table)
    return Features(mdp, _pair_rows(mdp, table, "features"), on_states=False)


def _free(mdp: Dynamics, kind: str) -> Features:
    if kind not in ("states", "actions"):
        raise InputError(
            f"features must be 'states', 'actions', an array or a mapping, not {kind!r}. "
            "For a file, use read_features."
        )
    size = mdp.n_states if kind == "states" else mdp.n_pairs
    features = Features(mdp, sp.eye_array(size, format="csr"), on_states=kind == "states")
    features.is_free = True
    return features


def _rebound(mdp: Dynamics, features: Features) -> Features:
    """The same features on another MDP with the same states, and all or some of the pairs."""
    source = features.mdp
    if source is mdp:
        return features
    if features.is_free:
        return _free(mdp, "states" if features.on_states else "actions")
    if source.n_states != mdp.n_states:
        raise InputError(f"These features were made for {source}, not for {mdp}.")
    source.state_labels.require_same(mdp.state_labels, "the features")
    matrix = features.matrix
    if not features.on_states:
        rows = source.pair_index(mdp.pair_state, mdp.pair_action)
        if source.n_actions != mdp.n_actions or (rows < 0).any():
            raise InputError("These features were made for an MDP with other actions.")
        source.action_labels.require_same(mdp.action_labels, "the features")
        matrix = matrix[rows]
        if (part := features._state_part) is not None:
            matrix = matrix - _collected(source, part)[rows] + _collected(mdp, part)
    rebound = Features(mdp, matrix, on_states=features.on_states, names=features.names)
    rebound._state_part = features._state_part
    return rebound


def _named(mdp: Dynamics, features: Any) -> Features:
    if "state" in getattr(features, "columns", ()):
        raise InputError(
            "Every column of a DataFrame is a feature, but this one has a column 'state'. Pass "
            "it through read_features, or rename that column."
        )
    given = features.items()
    if is_labelled(features) and not is_by_pair(features, mdp.state_labels):
        given = zip(features.columns, _in_order(mdp, features, "features").T, strict=True)
    columns = [(name, *_column(mdp, name, column)) for name, column in given]
    if not columns:
        raise InputError("features is empty: give at least one.")
    on_states = all(is_on_states for _, _, is_on_states in columns)
    blocks = [
        _collected(mdp, column) if is_on_states and not on_states else column
        for _, column, is_on_states in columns
    ]
    names = [name for name, _, _ in columns]
    named = Features(mdp, sp.hstack(blocks), on_states=on_states, names=names)
    if not on_states:
        blank = sp.csr_array((mdp.n_states, 1))
        parts = [column if is_on_states else blank for _, column, is_on_states in columns]
        named._state_part = sp.hstack(parts, format="csr")
    return named


def _column(mdp: Dynamics, name: Hashable, column: Any) -> tuple[Sparse, bool]:
    """One named feature as a column, and whether its rows are states."""
    what = f"Feature {name!r}"
    if callable(column):
        means = mean_over_next_states(mdp, column, what)
        if means.shape[1] != 1:
            raise InputError(f"{what} must have one value per transition, not {means.shape[1]}.")
        return sp.csr_array(means), False
    values = as_floats(_in_order(mdp, column, f"feature {name!r}", mdp.action_labels), what)
    if values.shape == (mdp.n_states,):
        return sp.csr_array(values[:, None]), True
    if values.ndim < 2:
        raise InputError(f"{what} has {values.size} values, but there are {mdp.n_states} states.")
    return sp.csr_array(_pair_rows(mdp, values[..., None], what)), False


def _in_order(mdp: Dynamics, values: Any, what: str, columns: Labels | None = None) -> Any:
    """As `aligned`, but an index named "state" is never read by position."""
    strict = is_labelled(values) and values.ndim + (columns is not None) < 3
    strict = strict and values.index.name == "state"
    return aligned(values, what, mdp.state_labels, columns, strict=strict)


def _by_pair(mdp: Dynamics, frame: Any) -> Any:
    """A row per pair, from a DataFrame that is indexed by (state, action) or is in order."""
    if frame.index.nlevels == 1 or frame.ndim == 1:
        return frame
    return _named(mdp, frame.rename_axis([*frame.index.names[:-1], "action"])).matrix


def _pair_rows(mdp: Dynamics, table: Floats, what: str) -> Floats:
    """A row per pair from an array (S, A, k) or (S, A, S, k)."""
    n_states, n_actions = mdp.n_states, mdp.n_actions
    if table.shape[:-1] == (n_states, n_actions):
        return table[mdp.pair_state, mdp.pair_action]
    if table.shape[:-1] == (n_states, n_actions, n_states):
        return mean_over_next_states(mdp, lambda *transition: table[transition], what)
    raise InputError(
        f"{what} must begin with axes of {n_states} states and {n_actions} actions, and "
        f"optionally {n_states} next states, but the axes are {table.shape[:-1]}."
    )


def _collected(mdp: Dynamics, per_state: Sparse) -> Sparse:
    return sp.csr_array(per_state[mdp.pair_state] + mdp.discount * (mdp.ending @ per_state))
