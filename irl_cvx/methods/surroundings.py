"""The linear equalities and smooth penalties beside a likelihood, as plain arrays.

A result holds its problem only as text, and standard errors need these parts of it as numbers.
"""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.affine_atom import AffAtom

from irl_cvx.mdp.arrays import Floats, Sparse
from irl_cvx.modeling.program import Program
from irl_cvx.modeling.terms import Term, identity

MOST_FEATURES = 2000
_AT_KINK = 1e-5  # a norm below this is 0 to a solver's accuracy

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
        if not (_is_in(node.expression, unknown) and all(map(_is_known, _curved(node.expression)))):
            continue
        assert node.expression is not None
        penalty = _with(-factor / own * node.expression, {id(unknown): point})
        if (derivatives := _derivatives(penalty, point)) is not None:
            for name, own_part in zip(
                ("penalty_gradient", "penalty_hessian"), derivatives, strict=True
            ):
                found[name] = found.get(name, 0) + own_part
    return found


def equalities(program: Program) -> tuple[Floats, list[Term]]:
    """The matrix of the linear equalities on the weights, and the terms that state others."""
    unknown = program.model.weights
    point = cp.Variable(unknown.size, value=np.zeros(unknown.size))
    rows, others = [np.zeros((0, unknown.size))], []
    for owner, constraint in program.owned_constraints:
        # A term that commits, such as a search for signs, chose its equalities from the data.
        is_equality = isinstance(constraint, cp.constraints.Equality | cp.Zero)
        if is_equality and not owner.commits and _is_in(constraint.expr, unknown):
            rows.append(_jacobian(_with(constraint.expr, {id(unknown): point}), point).toarray())
        else:
            others.append(owner)
    return np.vstack(rows), others


def _is_in(expression: Any, weights: cp.Variable) -> bool:
    """Whether the weights are the expression's only variable."""
    return [variable.id for variable in expression.variables()] == [weights.id]


def _with(expression: Any, stand_ins: dict[int, cp.Variable]) -> Any:
    """A copy with variables in place of some parts, by id. No solve shares their values."""
    if id(expression) in stand_ins or expression.is_constant():
        return stand_ins.get(id(expression), expression)
    return expression.copy([_with(argument, stand_ins) for argument in expression.args])


def _is_known(atom: Any) -> bool:
    """Whether `_derivatives` has a rule for this atom."""
    is_square = isinstance(atom, _POWER) and atom.is_quadratic()
    is_length = isinstance(atom, _NORM) and atom.p == 2
    is_whole = atom.size == 1 and (is_length or isinstance(atom, _SQUARES | cp.atoms.QuadForm))
    if not (is_square or is_whole):
        return False
    inside, *settings = atom.args
    return bool(inside.is_affine()) and all(setting.is_constant() for setting in settings)


def _jacobian(expression: Any, variable: cp.Variable) -> Sparse:
    """A row per entry of the expression, and a column per entry of the variable."""
    slopes = expression.grad.get(variable)
    if slopes is None:
        return sp.csr_array((expression.size, variable.size))
    return sp.csr_array(slopes.T if sp.issparse(slopes) else np.atleast_2d(slopes).T)


def _derivatives(penalty: Any, point: cp.Variable) -> tuple[Floats, Floats] | None:
    """The gradient and the Hessian of a sum of known atoms; None at the kink of a norm."""
    atoms = {id(atom): atom for atom in _curved(penalty)}
    stand_ins = {key: cp.Variable(a.shape, value=np.zeros(a.shape)) for key, a in atoms.items()}
    outer = _with(penalty, stand_ins)
    gradient, hessian = _jacobian(outer, point).toarray()[0], np.zeros((point.size, point.size))
    for key, atom in atoms.items():
        inside, *settings = atom.args
        x = np.ravel(inside.value, order="F")
        factors, rows = _jacobian(outer, stand_ins[key]).toarray()[0], _jacobian(inside, point)
        # Each atom's gradient in x is a matrix times x.
        if isinstance(atom, _POWER):
            matrix = sp.diags_array(2 * factors)
        elif isinstance(atom, _SQUARES):
            matrix = 2 * factors[0] / np.ravel(settings[0].value)[0] * sp.eye_array(len(x))
        elif isinstance(atom, cp.atoms.QuadForm):
            matrix = 2 * factors[0] * sp.csr_array(settings[0].value)
        elif (length := np.linalg.norm(x)) > _AT_KINK:
            matrix, along = factors[0] / length * sp.eye_array(len(x)), x @ rows / length
            hessian -= factors[0] / length * np.outer(along, along)  # a norm is straight along x
        else:
            return None
        gradient += (matrix @ x) @ rows
        hessian += (rows.T @ matrix @ rows).toarray()
    return gradient, hessian


def _curved(expression: Any) -> Iterator[Any]:
    """The outermost atoms that are not affine."""
    if expression.is_affine():
        return
    if not isinstance(expression, AffAtom):
        yield expression
        return
    for argument in expression.args:
        yield from _curved(argument)
