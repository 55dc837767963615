"""The directions in which a function has no curvature: from the start, or in the end."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh, qr, solve_triangular
from scipy.sparse.linalg import lsqr

from irl_cvx.evidence.smooth import Smooth
from irl_cvx.mdp.arrays import Floats, Mask, Sparse
from irl_cvx.tolerances import NOISE

FLAT = 10 * NOISE  # of a sum of many squares: a smaller share of its diagonal is no curvature


@dataclass(frozen=True, eq=False, kw_only=True)
class Limit:
    """Where a function that has no maximum came within the tolerance of its supremum.

    Attributes
    ----------
    weights : ndarray, shape (k,)
    flat : ndarray or sparse matrix, shape (k, m)
        The directions in which it has levelled off.
    n_directions : int
        How many of those are new, and not ones that were never identified.
    fixed : sparse matrix, shape (k - m, k)
        The combinations of the weights that have a maximum.
    is_unbounded : ndarray of bool, shape (k,)
        The weights that have no maximum, without those that were never identified.
    rising : ndarray, shape (k,)
        For each of those, 1 or -1 if it was still running that way, and else 0.
    """

    weights: Floats
    flat: Floats
    n_directions: int
    fixed: Sparse
    is_unbounded: Mask
    rising: Floats

    def size(self, sizes: Floats) -> float:
        """The length of the weights along the flat directions, each in its feature's unit."""
        rows, scaled = self.fixed * (1 / sizes), self.weights * sizes
        return float(lsqr(rows.T, scaled)[3])


def scales(smooth: Smooth, information: Floats) -> Floats:
    """Each weight's curvature, but so much that a feature which is all rounding has none."""
    return np.asarray(information.diagonal() + 1e-6 * smooth.n_choices * smooth.sizes**2)


def below(matrix: Floats, bound: Floats) -> Floats:
    """A basis, of shape (k, m), of the directions in which one quadratic form is below another."""
    bound = bound + np.diag(FLAT * matrix.diagonal())
    units = np.sqrt(np.outer(bound.diagonal(), bound.diagonal()))
    axes = eigh(matrix / units, bound / units, subset_by_value=(-np.inf, 1))[1]
    return np.asarray(axes / np.sqrt(bound.diagonal())[:, None])


def orthonormal(directions: Floats) -> Floats:
    return np.asarray(np.linalg.qr(directions)[0])


def across(directions: Floats, sizes: Floats) -> Sparse:
    """Rows that are 0 along these m directions and no others, each with at most m + 1 entries."""
    m, (triangle, order) = directions.shape[1], qr(directions.T * sizes, mode="r", pivoting=True)
    shares = solve_triangular(triangle[:, :m], triangle[:, m:]).T
    rows = sp.hstack([sp.csr_array(shares * (np.abs(shares) > NOISE)), -sp.eye_array(len(shares))])
    return sp.csr_array(sp.csc_array(rows)[:, np.argsort(order)] * sizes)


def involved(directions: Floats, sizes: Floats) -> Mask:
    """The weights that take part in some of these directions, of shape (k, m)."""
    return np.asarray(np.linalg.norm(orthonormal(directions * sizes[:, None]), axis=1) > 1e-4)
