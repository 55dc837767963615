"""The changes of the weights that no choice could reveal."""

import warnings
from collections.abc import Hashable

import numpy as np
from scipy.linalg import qr

from irl_cvx.errors import RelaxationWarning
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.mdp.policies import normalise
from irl_cvx.methods.polytope import gap_rows, require_dense_rows
from irl_cvx.model import Model

_ROUNDING = 1e-9


def unidentified_directions(model: Model) -> list[dict[Hashable, float]]:
    """A basis of the directions d for which ``w + t d`` has the margins of w, for every w and t.

    They come from constants, potential shaping, collinear features and states that no decision
    leads to. It takes one dense singular value decomposition.

    For an expert seen in only some states, these are the directions that change no choice in any
    state that can follow those. Each is truly unidentified. If unseen states can follow, there may
    be more, and a `RelaxationWarning` says so.

    Returns
    -------
    list of dict
        Each maps feature names to their non-zero coefficients, the largest of which is 1. Each
        direction has a feature that no other has.
    """
    require_dense_rows(model, "unidentified_directions")
    mdp, expert, features = model.mdp, model.expert, model.features
    follows = bellman.reachable(mdp, expert.observed)[mdp.pair_state]
    # If all actions are equally good under one policy's values, they are under every policy's.
    gaps, values = gap_rows(model, mdp.spread(normalise(mdp, np.ones(mdp.n_pairs))))
    units = np.maximum(np.abs(values).max(axis=0), abs(features.matrix).max(axis=0).toarray())
    units = np.where(units > 0, units, 1.0).ravel()
    _, singular, right = np.linalg.svd(np.linalg.qr(gaps[follows] / units, mode="r"))
    basis = _echelon(right[np.count_nonzero(singular > _ROUNDING) :]) / units
    if not expert.observed[mdp.pair_state[follows]].all():
        warnings.warn(
            "The expert was not seen in every state that it can reach, so more directions than "
            "these may be unidentified.",
            RelaxationWarning,
            stacklevel=2,
        )
    scaled = (row / row[np.argmax(np.abs(row) >= (1 - _ROUNDING) * largest(row))] for row in basis)
    return [
        {features.names[at]: float(f"{row[at]:.12g}") for at in np.flatnonzero(row)}
        for row in scaled
    ]


def _echelon(basis: Floats) -> Floats:
    """The same span, with an identity in some columns, which separates unrelated directions."""
    if not len(basis):
        return basis
    pivots = np.sort(qr(basis, mode="r", pivoting=True)[1][: len(basis)])
    reduced = np.linalg.solve(basis[:, pivots], basis)
    return np.where(np.abs(reduced) > _ROUNDING, reduced, 0.0)
