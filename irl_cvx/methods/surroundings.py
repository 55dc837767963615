"""The linear equalities and smooth penalties beside a likelihood, as plain arrays.

A result holds its problem only as text, and standard errors need these parts of it as numbers.
"""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.mdp.arrays import Floats, Sparse
from irl_cvx.modeling.program import Program
from irl_cvx.modeling.terms import Term, identity

MOST_FEATURES = 2000

# cvxpy's releases name these classes differently.
_SQUARES, _POWER, _NORM = (type(f(cp.Variable(2))) for f in (cp.sum_squares, cp.square, cp.norm2))


def surroundings(program: Program, likelihood: Term, weights: Floats) -> dict[str, Any]:
    """What a result keeps of the rest of the problem. An entry that would be empty is left out.

    ``equalities`` has a row per linear equality on the weights. ``penalty_gradient`` and
    ``penalty_hessian`` are those of the smooth terms that are subtracted, per unit of likelihood.
    """
    if len(weights) > MOST_FEATURES:
        return {}
    rows = equalities(program)[0]
    found: dict[str, Any] = {"equalities": rows} if len(rows) else {}
    leaves, unknown = list(program.root.leaves()), program.model.weights
    key = identity(likelihood)
    own = sum(factor for factor, node in leaves if identity(node.term) == key)
    point = cp.Variable(len(weights), value=weights)
    for factor, node in leaves:
        if own <= 0 or identity(node.term) == key or not node.term.is_one_program:
            continue
        penalty = _restated(-factor / own * node.expression, unknown, point)
        if penalty is not None and (hessian := _hessian(penalty, point)) is not None:
            gradient = _jacobian(penalty, point).toarray()[0]
            found["penalty_gradient"] = found.get("penalty_gradient", 0) + gradient
            found["penalty_hessian"] = found.get("penalty_hessian", 0) + hessian.toarray()
    return found


def equalities(program: Program) -> tuple[Floats, list[Term]]:
    """The matrix of the linear equalities on the weights, and the terms that state others."""
    unknown = program.model.weights
    point = cp.Variable(unknown.size, value=np.zeros(unknown.size))
    rows, others = [np.zeros((0, unknown.size))], []
    for owner, constraint in program.owned_constraints:
        # A term that commits, such as a search for signs, chose its equalities from the data.
        is_equality = isinstance(constraint, cp.constraints.Equality | cp.Zero)
        side = _restated(constraint.expr, unknown, point) if is_equality else None
        if side is None or owner.commits:
            others.append(owner)
        else:
            rows.append(_jacobian(side, point).toarray())
    return np.vstack(rows), others


def _restated(expression: Any, weights: cp.Variable, point: cp.Variable) -> Any:
    """A copy in `point`, whose value no solve shares; None unless it is in the weights alone."""
    if [variable.id for variable in expression.variables()] != [weights.id]:
        return None
    return expression.tree_copy({id(weights): point})


def _jacobian(expression: Any, variable: cp.Variable) -> Sparse:
    """A row per entry of the expression, and a column per entry of the variable."""
    slopes = expression.grad[variable]
    return sp.csr_array(slopes.T if sp.issparse(slopes) else np.atleast_2d(slopes).T)


def _hessian(penalty: Any, point: cp.Variable) -> Sparse | None:
    """The chain rule, for a sum of smooth atoms of affine arguments; None for anything else."""
    atoms = {id(atom): atom for atom in _curved(penalty)}
    stand_ins = {key: cp.Variable(a.shape, value=np.zeros(a.shape)) for key, a in atoms.items()}
    outer, total = penalty.tree_copy(stand_ins), sp.csr_array((point.size, point.size))
    for key, atom in atoms.items():
        inside, *settings = atom.args
        if not inside.is_affine() or not all(setting.is_constant() for setting in settings):
            return None
        x = np.ravel(inside.value, order="F")
        is_whole = atom.size == 1
        is_square = isinstance(atom, _POWER) and atom.is_quadratic()
        is_length = isinstance(atom, _NORM) and atom.p == 2 and np.linalg.norm(x) > 1e-6
        factors, rows = _jacobian(outer, stand_ins[key]).toarray()[0], _jacobian(inside, point)
        if is_square:
            total += 2 * rows.T @ sp.diags_array(factors) @ rows
        elif is_whole and isinstance(atom, _SQUARES):
            total += 2 * factors[0] / settings[0].value * rows.T @ rows
        elif isinstance(atom, cp.atoms.QuadForm):
            total += 2 * factors[0] * rows.T @ sp.csr_array(settings[0].value) @ rows
        elif is_whole and is_length:
            along = sp.csr_array([x @ rows / np.linalg.norm(x)])
            total += factors[0] / np.linalg.norm(x) * (rows.T @ rows - along.T @ along)
        else:
            return None
    return total


def _curved(expression: Any) -> Iterator[Any]:
    """The outermost atoms that are not affine."""
    if expression.is_affine():
        return
    if not expression.is_atom_affine():
        yield expression
        return
    for argument in expression.args:
        yield from _curved(argument)
