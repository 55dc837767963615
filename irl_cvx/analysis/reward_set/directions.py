"""The changes of the weights that no choice could reveal."""

import warnings
from collections.abc import Hashable

import numpy as np
from scipy.linalg import qr

from irl_cvx.analysis.reward_set import solving
from irl_cvx.errors import RelaxationWarning
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.mdp.policies import normalise
from irl_cvx.methods.completions import experts, plain_parts
from irl_cvx.methods.polytope import gap_rows, linear_rows, require_dense_rows
from irl_cvx.model import Model

_ROUNDING = 1e-9


def directions(model: Model) -> list[dict[Hashable, float]]:
    """What `unidentified_directions` documents."""
    require_dense_rows(model, "unidentified_directions")
    features, own, in_doubt = model.features, experts(model), []
    blocks, units = [np.zeros((0, features.n_features))], np.zeros(features.n_features)
    for part in own:
        mdp, observed = part.mdp, part.expert.observed
        follows = bellman.reachable(mdp, observed)[mdp.pair_state]
        # If all actions are equally good under one policy's values, they are under every policy's.
        gaps, values = gap_rows(part, mdp.spread(normalise(mdp, np.ones(mdp.n_pairs))))
        blocks.append(gaps[follows])
        units = np.maximum(units, np.abs(values).max(axis=0))
        in_doubt += [] if observed[mdp.pair_state[follows]].all() else [part]
    for other in plain_parts(model):
        blocks += [] if other in own else linear_rows(other)
        units = np.maximum(units, abs(other.features.matrix).max(axis=0).toarray().ravel())
    units = np.where(units > 0, units, 1.0)
    _, singular, right = np.linalg.svd(np.linalg.qr(np.vstack(blocks) / units, mode="r"))
    basis = _echelon(right[np.count_nonzero(singular > _ROUNDING) :]) / units
    if in_doubt:
        warnings.warn(
            f"{solving.who(model, in_doubt).capitalize()} was not seen in every state that it can "
            "reach, so more directions than these may be unidentified.",
            RelaxationWarning,
            stacklevel=4,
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
