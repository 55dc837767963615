"""The linear equalities and smooth terms that stand beside a method, as plain arrays.

With them Newton's step is a linear solve, and a result keeps them for its standard errors.
"""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.mdp.arrays import Floats, Sparse
from irl_cvx.modeling.derivatives import POWER, SQUARES, Tape, is_euclidean
from irl_cvx.modeling.oracles import computed_in, subexpressions
from irl_cvx.modeling.program import Program
from irl_cvx.modeling.terms import Term
from irl_cvx.solving.internals import Equality

_AT_KINK = 1e-5  # a norm below this is 0 to a solver's accuracy


class OtherTerms:
    """A round's program without one of its terms, near some weights, per unit of that term.

    Attributes
    ----------
    rows : csr_array, shape (m, k)
    gaps : ndarray, shape (m,)
        The linear equalities on the weights hold after a step with ``rows @ step == gaps``.
    is_chosen : ndarray of bool, shape (m,)
        Those that a method chose from the data, as a search for signs does.
    gradient : ndarray, shape (k,)
    curvature : csr_array, shape (k, k)
        Of the terms that are sums of squares, quadratic forms and Euclidean norms of the weights.
    is_read, is_quadratic : bool
        Whether all the terms are such, and whether none of them is a norm either.
    restrictions : list of Term
        The terms that state any other constraint.
    """

    def __init__(self, program: Program, own: Term | None, weights: Floats) -> None:
        self._point, k = {program.model.weights.id: weights}, len(weights)
        rows, gaps, self.restrictions = [sp.csr_array((0, k))], [np.zeros(0)], []
        self.is_chosen = np.zeros(0, dtype=bool)
        for owner, constraint in program.owned_constraints:
            if isinstance(constraint, Equality | cp.Zero) and self._is_plain(constraint.expr):
                values, slopes = self._linear(constraint.expr)
                rows, gaps = [*rows, slopes], [*gaps, -values]
                self.is_chosen = np.append(self.is_chosen, [owner.commits] * len(values))
            elif owner is not own:
                self.restrictions.append(owner)
        self.rows, self.gaps = sp.vstack(rows, "csr"), np.concatenate(gaps)
        leaves: list[Any] = [(w, node) for w, node in program.root.leaves() if varies(node)]
        share = sum(factor for factor, node in leaves if node.term is own)
        self.gradient, self.curvature = np.zeros(k), sp.csr_array((k, k))
        self.is_read = self.is_quadratic = share > 0
        for factor, node in leaves:
            if share > 0 and node.term is not own:
                is_read = node.term.is_one_program and self._add(factor / share, node.expression)
                self.is_read &= is_read
                self.is_quadratic &= is_read and node.expression.is_quadratic()

    def _is_plain(self, expression: Any) -> bool:
        """Whether it is written in the weights alone."""
        ids = [variable.id for variable in expression.variables()]
        return ids == list(self._point) and not computed_in(expression)

    def _linear(self, expression: Any) -> tuple[Floats, Sparse]:
        tape = Tape(expression)
        return tape.at(self._point), tape.slopes(np.arange(expression.size))

    def _add(self, factor: float, term: Any) -> bool:
        """Add a term's derivatives, if there is a rule for each of its atoms."""
        atoms = [node for node in subexpressions(term) if node.args and not node.is_atom_affine()]
        if not (self._is_plain(term) and all(map(_is_known, atoms))):
            return False
        tape, insides = Tape(term), [self._linear(atom.args[0]) for atom in atoms]
        lengths = [np.linalg.norm(x) for x, _ in insides]
        if any(is_euclidean(a) and n < _AT_KINK for a, n in zip(atoms, lengths, strict=True)):
            return False
        tape.at(self._point)
        shares = tape.adjoints(sp.csr_array([[factor]]))
        self.gradient += shares[id(tape.variables[0])].toarray()[0]
        for atom, (x, rows), length in zip(atoms, insides, lengths, strict=True):
            share = shares[id(atom)].toarray()[0]
            if isinstance(atom, POWER):
                hessian = sp.diags_array(2 * share)
            elif isinstance(atom, SQUARES):
                hessian = 2 * share[0] / np.ravel(atom.args[1].value)[0] * sp.eye_array(len(x))
            elif isinstance(atom, cp.QuadForm):
                hessian = 2 * share[0] * sp.csr_array(atom.args[1].value)
            else:  # a norm is straight along x
                along = sp.csr_array([x @ rows / length])
                self.curvature += share[0] / length * (along.T @ along)
                hessian = share[0] / length * sp.eye_array(len(x))
            self.curvature -= rows.T @ hessian @ rows
        return True


def varies(node: Any) -> bool:
    """Whether a leaf of the objective is more than a constant."""
    return bool(node.expression.variables())


def _is_known(atom: Any) -> bool:
    is_square = isinstance(atom, POWER) and atom.is_quadratic()
    is_whole = atom.size == 1 and (is_euclidean(atom) or isinstance(atom, SQUARES | cp.QuadForm))
    inside, *settings = atom.args
    is_simple = inside.is_affine() and all(setting.is_constant() for setting in settings)
    return bool((is_square or is_whole) and is_simple)
