"""The rows of margins that row generation has stated so far."""

import numpy as np
import scipy.sparse as sp

from irl_cvx.mdp.arrays import Floats, Indices
from irl_cvx.modeling.vocabulary import Vocabulary

_FEWEST_ROWS_WORTH_ROUNDS = 1500


def is_worth_generating(model: Vocabulary) -> bool:
    """Whether stating few rows over several rounds is cheaper than stating them all once."""
    return model.has_few_features and len(model.rivals) >= _FEWEST_ROWS_WORTH_ROUNDS


def worst(shortfalls: Floats, threshold: float, most: int) -> Indices:
    """Up to `most` positions above a threshold: the very worst, and a spread of the others.

    The worst rows are neighbours that say nearly the same, so the spread saves rounds.
    """
    found = np.flatnonzero(shortfalls > threshold)
    if len(found) <= most:
        return found
    ranks = np.unique(np.round(np.linspace(0, 1, most) ** 3 * (len(found) - 1)).astype(int))
    return np.asarray(found[np.argsort(-shortfalls[found])[ranks]])


class Cuts:
    """``matrix @ w``, whose row i is never below the margin of the rival ``rivals[i]``.

    A linear margin needs one row. A concave one gets a further tangent whenever it needs one.
    """

    def __init__(self, model: Vocabulary) -> None:
        self._model = model
        self.rivals: Indices = np.zeros(0, np.intp)
        self.matrix = sp.csr_array((0, model.features.n_features))

    def __len__(self) -> int:
        return len(self.rivals)

    def add(self, rivals: Indices, near: Floats | None = None) -> None:
        if len(rivals):
            self.matrix = sp.vstack([self.matrix, self._model.margin_rows(rivals, near)], "csr")
            self.rivals = np.append(self.rivals, rivals)

    def margins_for(self, weights: Floats) -> Floats:
        """Each rival's margin as far as these rows tell; infinite if it has none."""
        stated = np.full(len(self._model.rivals), np.inf)
        np.minimum.at(stated, self.rivals, self.matrix @ weights)
        return stated
