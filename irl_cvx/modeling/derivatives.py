"""The value and the slopes of a cvxpy expression, by one pass forwards and one backwards."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import SolverError
from irl_cvx.mdp.arrays import Floats, Sparse, largest, picking, scale_rows
from irl_cvx.modeling.oracles import Computed, subexpressions
from irl_cvx.solving.internals import DivExpression, Hstack, NegExpression, index, special_index

# cvxpy's releases name these classes differently.
SQUARES, POWER = (type(f(cp.Variable(2))) for f in (cp.sum_squares, cp.square))
# Affine atoms in which each entry depends on at most one entry of each argument.
_SCALING = cp.multiply, DivExpression
_MOVING = cp.AddExpression, NegExpression, Hstack, cp.reshape, index, special_index

Point = Mapping[int, Any]
"""The value of each variable, by its id."""


class Tape:
    """An expression as a vector function of its variables, all flattened by columns."""

    def __init__(self, expression: cp.Expression) -> None:
        self.variables: list[cp.Variable] = expression.variables()
        self._nodes = list(subexpressions(expression))
        self._constant_slopes: dict[int, list[Sparse | None]] = {}
        constants = (a for node in self._nodes for a in node.args if not a.variables())
        self._values: dict[int, Any] = {id(constant): constant.value for constant in constants}

    def flat(self, point: Point) -> Floats:
        """A point as one vector, in the order of the columns of `slopes`."""
        return np.concatenate([np.ravel(point[v.id], order="F") for v in self.variables])

    def times(self, matrix: Sparse) -> cp.Expression:
        """A matrix with the columns of `slopes`, times the variables."""
        ends = np.cumsum([variable.size for variable in self.variables])
        first, *rest = (
            matrix[:, end - v.size : end] @ (v if v.ndim == 1 else v.flatten("F"))
            for v, end in zip(self.variables, ends, strict=True)
        )
        return sum(rest, first)

    def at(self, point: Point) -> Floats:
        """The values at a point, at which slopes are then taken."""
        with np.errstate(all="ignore"):
            for node in self._nodes:
                value = node.numeric(self.arguments(node)) if node.args else point[node.id]
                self._values[id(node)] = (
                    value.toarray() if sp.issparse(value) else np.asarray(value)
                )
        return _flat(self._values[id(self._nodes[-1])]).astype(float)

    def arguments(self, node: Any) -> list[Any]:
        return [self._values[id(argument)] for argument in node.args]

    def cancellation(self) -> float:
        """How many times larger than an oracle's entries the numbers behind them are, at most."""
        ratios = [
            node.oracle.scale(self.arguments(node)[0]) / (largest(self._values[id(node)]) or np.inf)
            for node in self._nodes
            if isinstance(node, Computed) and node.oracle.scale
        ]
        return max([1.0, *ratios])

    def adjoints(self, shares: Sparse, last: Any = None) -> dict[int, Any]:
        """``shares @ d expression / d node`` by the ``id`` of each subexpression, up to `last`."""
        found: dict[int, Any] = {id(self._nodes[-1]): shares}
        for node in (node for node in reversed(self._nodes) if node.args):
            if node is last:
                break
            values, own = self.arguments(node), found[id(node)]
            if isinstance(node, Computed):
                assert node.oracle.slopes is not None
                passed = [sp.csr_array(node.oracle.slopes(own, values[0]))]
            else:
                jacobians = self._constant_slopes.get(id(node)) or jacobians_of(node, values)
                if node.is_atom_affine():
                    self._constant_slopes[id(node)] = jacobians
                passed = [None if each is None else own @ each for each in jacobians]
            for argument, share in zip(node.args, passed, strict=True):
                if share is not None:
                    key = id(argument)
                    found[key] = found[key] + share if key in found else share
        return found

    def slopes(self, rows: Any) -> Sparse:
        """These rows of the Jacobian."""
        found = self.adjoints(picking(rows, self._nodes[-1].size))
        return sp.csr_array(sp.hstack([found[id(variable)] for variable in self.variables]))


def on_its_own(atom: Any, values: list[Any] | None = None) -> tuple[Any, list[Any]]:
    """An atom of new variables, in place of its arguments that are not constant."""
    arguments = [cp.Variable(a.shape) if a.variables() else cp.Constant(a.value) for a in atom.args]
    for argument, value in zip(arguments, values or (), strict=False):
        if argument.variables():
            argument.save_value(value)
    return atom.copy(arguments), arguments


def jacobians_of(atom: Any, values: list[Any]) -> list[Sparse | None]:
    """An atom's Jacobian in each argument, or None for a constant one."""
    if isinstance(atom, _MOVING + _SCALING):
        return [_entry_slopes(atom, values, at) for at in range(len(values))]
    if (entries := _reduction_slopes(atom, values)) is not None:
        owners = np.arange(atom.size).reshape(entries[1], order="F")
        rows = np.broadcast_to(owners, entries[0].shape).ravel("F")
        jacobian = sp.csr_array((entries[0].ravel("F"), (rows, np.arange(len(rows)))))
        jacobian.eliminate_zeros()
        return [jacobian, *[None] * (len(values) - 1)]
    alone, arguments = on_its_own(atom, values)
    slopes: dict[Any, Any] = {None: None}
    with np.errstate(all="ignore"), suppress(NotImplementedError):
        slopes = alone.grad
    if any(slope is None for slope in slopes.values()):
        raise SolverError(f"cvxpy gives no slope of {type(atom).__name__} at these weights.")
    return [
        sp.csr_array(
            slopes[a].T if sp.issparse(slopes[a]) else np.reshape(slopes[a].T, (-1, a.size))
        )
        if a.variables()
        else None
        for a in arguments
    ]


def obstacle_in(atom: Any) -> str:
    """Why an atom that is not affine has no tangent at some points, if it has none."""
    is_safe = isinstance(atom, POWER) and atom.p.value > 1 and atom.args[0].is_nonneg()
    if not is_safe and any(constraint.variables() for constraint in on_its_own(atom)[0].domain):
        return f"{type(atom).__name__} has a restricted domain"
    try:
        jacobians_of(atom, [np.ones(a.shape) if a.variables() else a.value for a in atom.args])
    except SolverError:
        return f"cvxpy gives no slope of {type(atom).__name__}"
    return ""


def is_euclidean(atom: Any) -> bool:
    return isinstance(atom, cp.Pnorm) and atom.p == 2


def _entry_slopes(atom: Any, values: list[Any], at: int) -> Sparse | None:
    """cvxpy would compile the atom, where two evaluations show each factor and its entry."""
    if not (argument := atom.args[at]).variables():
        return None
    others = values if isinstance(atom, _SCALING) else [np.zeros(a.shape) for a in atom.args]
    factors, marked = (
        _flat(atom.numeric([*others[:at], x.reshape(argument.shape, order="F"), *others[at + 1 :]]))
        for x in (np.ones(argument.size), np.arange(argument.size, dtype=float))
    )
    return scale_rows(picking(np.rint(marked / (factors + (factors == 0))), argument.size), factors)


def _flat(value: Any) -> Floats:
    return np.ravel(value.toarray() if sp.issparse(value) else value, order="F")


def _reduction_slopes(atom: Any, values: list[Any]) -> tuple[Floats, tuple[int, ...]] | None:
    """cvxpy differentiates along an axis by a Python loop, so the common atoms are done here."""
    if isinstance(atom, cp.QuadForm):  # cvxpy's own fails on a sparse matrix
        return (values[1] + values[1].T) @ values[0], (1,)
    if isinstance(atom, POWER) and (p := atom.p.value) > 1:  # cvxpy's own has none at 0
        return np.asarray(p * values[0] ** (p - 1)), atom.shape
    if not (isinstance(atom, cp.max | cp.min | cp.norm_inf | cp.log_sum_exp) or is_euclidean(atom)):
        return None
    x = values[0]
    shape = x.sum(axis=atom.axis, keepdims=True).shape
    y = np.reshape(atom.numeric(values), shape)
    if isinstance(atom, cp.log_sum_exp):
        return np.exp(x - y), shape
    if is_euclidean(atom):
        return x / np.where(y > 0, y, 1.0), shape
    signs = np.sign(x) if isinstance(atom, cp.norm_inf) else 1.0
    is_extreme = signs * x == y
    return signs * is_extreme / is_extreme.sum(axis=atom.axis, keepdims=True), shape
