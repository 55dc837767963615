"""The rewards that explain an expert, as dense rows in the weights."""

from collections.abc import Sequence
from typing import Any, Self

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space, solve_triangular

from irl_cvx.clock import tick
from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, Sparse, largest
from irl_cvx.mdp.limits import MOST_DENSE_ENTRIES
from irl_cvx.methods.completions import are_ties, best_completion, inequalities, taking, value_sizes
from irl_cvx.modeling.derivatives import Tape
from irl_cvx.modeling.margins import NoMargins, Stacked
from irl_cvx.modeling.terms import brief
from irl_cvx.modeling.vocabulary import Vocabulary
from irl_cvx.solving.compiled import VALUES_LOCK
from irl_cvx.solving.evaluation import violation_of
from irl_cvx.solving.internals import Equality, Inequality
from irl_cvx.tolerances import NOISE, ROUNDING

_FLAT = 10 * NOISE  # a set thinner than this, relative to the numbers in its rows, has no inside


def count_rows(model: Vocabulary) -> int:
    """The pairs of each expert's process, and the margins of any other evidence."""
    return sum(m.policy.mdp.n_pairs if m.policy else len(m) for m in model.margin_map.members)


def require_dense_rows(model: Vocabulary, who: str) -> None:
    """Refuse a model whose rows are too many to factorise."""
    n_pairs, n_features = count_rows(model), model.features.n_features
    if n_pairs * n_features > MOST_DENSE_ENTRIES:
        raise InputError(
            f"{who} needs a dense matrix of {n_pairs:,} pairs by {n_features:,} weights, and takes "
            f"at most {MOST_DENSE_ENTRIES:,} entries. Use fewer features, such as block_features, "
            "or reward_bounds on a few entries."
        )


class Polytope:
    """``rows @ w + offsets >= 0``: a model's margins, and the linear ones among some constraints.

    Parameters
    ----------
    model : Model
    constraints : sequence of cvxpy.Constraint
    near : ndarray, shape (k,)
        Weights in the set. Concave margins give their tangents there.
    complete : bool
        Whether a partly seen expert acts in the other states as is best under `near`, which gives
        a convex part of its set. Otherwise it is left out.
    slack : float
        How far below 0 a margin may be.
    who : str
        What to call the caller if the rows are too many.

    Attributes
    ----------
    origin, axes : ndarray, shapes (k,) and (k, dimension)
        The equalities that are known hold just where ``w = origin + axes @ x``.
    walls, room : ndarray
        The rows that vary there, as ``walls @ x + room >= 0``.
    is_round, is_bounded : bool
        Whether `round` has been called, and what it found.
    completion : dict
        The actions that were fixed.
    curved : list of cvxpy.Constraint
        The constraints that are left out, since they are not linear in the weights.
    """

    def __init__(
        self,
        model: Vocabulary,
        constraints: Sequence[cp.Constraint],
        near: Floats,
        *,
        complete: bool = True,
        slack: float = 0.0,
        who: str = "Polytope",
    ) -> None:
        require_dense_rows(model, who)
        self._model, self.is_round, self.slack = model, False, slack
        self.completion = best_completion(model, near) if complete else {}
        members = inequalities(model, self.completion).members
        stated = [m if m.is_linear or m.is_concave else NoMargins(model) for m in members]
        stack = self._stack = Stacked(model, stated)
        sizes, rows = value_sizes(stated), stack.rows(near=near).toarray()
        # Rows, offsets, the size of the numbers behind each entry, and which rows are equalities.
        blocks = [
            (rows, np.full(len(rows), slack), (rows != 0) * sizes, are_ties(stack) & (not slack))
        ]
        for constraint in self._linear(constraints):
            table = self._table(-constraint.expr)[0]
            rows, offsets = table[:, :-1], table[:, -1]
            own = np.abs(rows).max(axis=0, initial=0.0)
            is_plain = all(variable is model.weights for variable in constraint.variables())
            terms = (rows != 0) * (own if is_plain else np.maximum(own, sizes))
            is_equality = np.full(len(rows), isinstance(constraint, Equality))
            blocks.append((rows, offsets, terms, is_equality))
        self.rows, self.offsets, self._terms, self._is_equality = map(
            np.concatenate, zip(*blocks, strict=True)
        )
        self._start_at(near)

    def stated(self) -> tuple[cp.Expression, Floats, list[cp.Constraint]]:
        """Each wall's ``a . w + b``, its ``|a|`` along the `axes`, and constraints to go with them.

        Each wall comes in a unit that suits solvers. Once the set is round they are written in its
        own coordinates, whose weights are `point`, and until then as sparsely as can be.
        """
        weights, live, given = self._model.weights, self._live, taking(self.completion)
        norms = np.linalg.norm(self.rows[live] @ np.linalg.qr(self.axes)[0], axis=1)
        if self.is_round:
            x = cp.Variable(max(self.axes.shape[1], 1))
            self.point = self.origin + (self.axes @ x if self.axes.size else 0 * x[0])
            given.append(weights == self.point)
        if not len(live):  # a single point has no room, and a whole subspace has no wall
            return cp.Constant([0.0]), np.array([float(not self.axes.size)]), given
        if self.is_round:
            return self.walls / self.room[:, None] @ x + 1, norms / self._scales / self.room, given
        is_own = live < len(self._stack)
        # Margins share a unit, since scaling up a faint one would magnify the solver's error.
        units = np.where(is_own, largest(norms[is_own]), norms)
        own, other = live[is_own], live[~is_own]
        slacks = [self._stack.stated[own]] if len(own) else []
        slacks += [self.rows[other] @ weights + self.offsets[other]] if len(other) else []
        return cp.multiply(1 / units, cp.hstack(slacks)), norms / units, given

    def round(self, near: Floats) -> Self:
        """Find the equalities that the inequalities hide, and coordinates that make the set round.

        This takes no solver, whose tolerance could not tell a thin set from a flat one.
        """
        self._start_at(near)
        self.is_round = self.is_bounded = True
        while n := self.axes.shape[1]:
            # The cone over the set, widened by its rounding, holds 0 and so gives Newton a start.
            units = np.eye(n + 1)
            cone = np.vstack([np.column_stack([self.walls, self.room]), units[-1]])
            room = np.append(np.full(len(cone), _FLAT), np.ones(2 * n + 2))
            ray = _analytic_centre(np.vstack([cone, units, -units]), room)[0]
            self._move(ray[:-1] / ray[-1], np.eye(n))
            if not (is_flat := cone[:-1] @ ray <= _FLAT).any():
                self._centre()
                break
            # Faint walls say only roughly where they meet, so the slice goes through this point.
            self._confine(self.walls[is_flat], 0 * self.room[is_flat])
        return self

    def _centre(self) -> None:
        """Go from a point inside to the analytic centre. A far box gives an unbounded set one."""
        from scipy.optimize import nnls  # slow to import

        box = np.vstack([self.axes, -self.axes]) / (10 * self._reach)
        room = np.append(self.room, np.ones(len(box)))
        self._move(*_analytic_centre(np.vstack([self.walls, box]), room))
        # The normals of a bounded set span the space, and cancel in a sum that uses them all.
        normals = self.walls / self.room[:, None]
        self.is_bounded = (
            len(normals) > len(normals.T) == np.linalg.matrix_rank(normals, rtol=ROUNDING)
            and nnls(normals.T, -normals.mean(axis=0), maxiter=50 * len(room))[1] < ROUNDING
        )
        if self.is_bounded:
            self._move(*_analytic_centre(self.walls, self.room))

    def excess(self, weights: Floats) -> float:
        """How far some weights break the `curved` constraints, beyond rounding."""
        total = 0.0
        for constraint in self.curved:
            values = {v: self._value(v, weights) for v in constraint.variables()}
            if any(value is None for value in values.values()):
                raise _undetermined(constraint)
            with VALUES_LOCK:
                for variable, value in values.items():
                    variable.save_value(value)
                broken = np.nan_to_num(violation_of(constraint, 0.0), nan=np.inf, posinf=np.inf)
            total += max(broken - ROUNDING * max(map(largest, values.values()), default=1.0), 0.0)
        return total

    # Coordinates

    def _start_at(self, near: Floats) -> None:
        """Measure each weight against its own size there, or else against that of its feature."""
        sizes, has_offset = self._model.features.sizes, np.abs(self.offsets) > 0
        has_offset &= (np.abs(self.rows) > ROUNDING * self._terms).any(axis=1)
        rows, offsets = np.abs(self.rows[has_offset]), np.abs(self.offsets[has_offset])
        nearest = min(offsets / (rows / sizes).max(axis=1), default=sizes.min())
        self._reach = max(largest(near), max(offsets / rows.max(axis=1), default=1.0))
        units = np.maximum(np.abs(near), max(nearest, largest(near) * sizes.min()) / sizes)
        self.origin, self.axes, self._units = near, np.diag(units), units
        self._live, self._scales = np.arange(len(self.rows)), (self._terms * units).max(axis=1)
        self._drop_constant_rows()
        is_equality = self._is_equality[self._live]
        self._confine(self.walls[is_equality], self.room[is_equality])

    def _confine(self, walls: Floats, room: Floats) -> None:
        """Keep to where these walls are met exactly."""
        if len(walls):
            left, singular, right = np.linalg.svd(walls, full_matrices=len(walls) < len(walls.T))
            rank = np.count_nonzero(singular > ROUNDING)
            self._move(-room @ left[:, :rank] / singular[:rank] @ right[:rank], right[rank:].T)
            self.origin[np.abs(self.origin) <= _FLAT * self._units] = 0.0
            self._drop_constant_rows()

    def _drop_constant_rows(self) -> None:
        varies = np.linalg.norm(self.rows[self._live] @ self.axes, axis=1) > ROUNDING * self._scales
        self._live, self._scales = self._live[varies], self._scales[varies]
        self._move(np.zeros(self.axes.shape[1]), np.eye(self.axes.shape[1]))

    def _move(self, point: Floats, axes: Floats) -> None:
        """Change to coordinates with this origin and these axes."""
        self.origin, self.axes = self.origin + self.axes @ point, self.axes @ axes
        rows = self.rows[self._live]
        self.walls = rows @ self.axes / self._scales[:, None]
        self.room = (rows @ self.origin + self.offsets[self._live]) / self._scales

    # Reading constraints

    def _linear(self, constraints: Sequence[cp.Constraint]) -> list[cp.Constraint]:
        """Set the `curved` constraints aside, and give the others."""
        model, k = self._model, self._model.weights.size
        used = {variable.id for each in constraints for variable in each.variables()}
        # The variables that are affine in the weights, each as a matrix on [weights, 1].
        self._maps = {model.weights: np.eye(k, k + 1)}
        for given, stated in zip(model.margin_map.members, self._stack.members, strict=True):
            if len(used) > 1 and stated.policy and given.policy.stationary.values.id in used:
                values = np.pad(stated.policy.stationary.successor_features, ((0, 0), (0, 1)))
                self._maps[given.policy.stationary.values] = values
        tied = self._tied([each.expr for each in constraints if self._may_tie(each)])
        self._maps |= tied
        # A variable's own attributes, such as nonneg=True, are constraints too.
        limits = [limit for variable in tied for limit in variable.domain]
        constraints = [each for each in (*constraints, *limits) if each.variables()]
        self.curved = [each for each in constraints if not self._is_linear(each)]
        return list(filter(self._is_linear, constraints))

    def _is_linear(self, constraint: cp.Constraint) -> bool:
        variables, is_affine = constraint.variables(), _is_affine(constraint)
        is_known = [variable in self._maps for variable in variables]
        if is_affine and any(is_known) and any(map(self._is_free, variables)):
            raise _undetermined(constraint)
        return is_affine and all(is_known)

    def _is_free(self, variable: cp.Variable) -> bool:
        return variable not in self._maps and not self._model.definition_of(variable)

    def _may_tie(self, constraint: cp.Constraint) -> bool:
        """Whether it is a linear equation between known variables and free ones."""
        others = [each for each in constraint.variables() if each not in self._maps]
        is_equation = isinstance(constraint, Equality) and _is_affine(constraint)
        return is_equation and bool(others) and all(map(self._is_free, others))

    def _tied(self, equations: list[cp.Expression]) -> dict[cp.Variable, Floats]:
        """The other variables that some equations determine, as matrices on ``[weights, 1]``."""
        if not equations:
            return {}
        known, slopes = self._table(cp.hstack([cp.vec(each, "F") for each in equations]))
        others = sp.hstack(list(slopes.values())).toarray()
        ends = np.cumsum([variable.size for variable in slopes])[:-1]
        solved = np.split(-np.linalg.pinv(others) @ known, ends)
        freedom = np.split(null_space(others), ends)
        return {
            variable: matrix
            for variable, matrix, loose in zip(slopes, solved, freedom, strict=True)
            if largest(loose) < ROUNDING and not (variable.boolean_idx or variable.integer_idx)
        }

    def _table(self, expression: cp.Expression) -> tuple[Floats, dict[cp.Variable, Sparse]]:
        """An affine expression as a matrix on ``[weights, 1]``, and its other slopes."""
        tape = Tape(expression)
        constant = tape.at({each.id: np.zeros(each.shape) for each in tape.variables})
        is_finite = np.isfinite(constant)  # an infinite bound gives no row
        slopes = tape.adjoints(sp.eye_array(len(constant), format="csr")[is_finite])
        table = np.pad(constant[is_finite, None], ((0, 0), (self._model.weights.size, 0)))
        table += sum(slopes[id(v)] @ self._maps[v] for v in tape.variables if v in self._maps)
        return table, {v: slopes[id(v)] for v in tape.variables if v not in self._maps}

    def _value(self, variable: cp.Variable, weights: Floats) -> Any:
        if variable in self._maps:
            return (self._maps[variable] @ np.append(weights, 1)).reshape(variable.shape, order="F")
        return self._model.implied(variable, weights)


def _is_affine(constraint: cp.Constraint) -> bool:
    return isinstance(constraint, Inequality | Equality) and bool(constraint.expr.is_affine())


def _undetermined(constraint: cp.Constraint) -> InputError:
    return InputError(
        f"The constraint {brief(constraint)} has a variable that the weights do not determine, so "
        "the set's walls are not known. Write it in the weights alone."
    )


def _analytic_centre(walls: Floats, room: Floats) -> tuple[Floats, Floats]:
    """The maximum of ``sum log(walls @ x + room)``, and the axes of its inner ellipsoid.

    Newton's method goes from 0, in coordinates that each step rounds anew.
    """
    point, axes = np.zeros(walls.shape[1]), np.eye(walls.shape[1])
    while True:
        tick()
        walls, triangle = _qr(walls / room[:, None])
        axes, step = solve_triangular(triangle, axes.T, trans="T").T, walls.sum(axis=0)
        if (decrement := np.linalg.norm(step)) < 0.01:
            return point, axes
        rates = walls @ step
        lengths = np.geomspace(1 / (1 + decrement), -0.9 / min(rates.min(), -NOISE), 12)
        length = lengths[np.log1p(np.outer(lengths, rates)).sum(axis=1).argmax()]
        point, room = point + length * axes @ step, 1 + length * rates


def _qr(tall: Floats) -> Any:
    """Through Cholesky's factor, which is several times faster, unless that would lose digits."""
    gram = tall.T @ tall
    if not gram.size or np.linalg.cond(gram) * NOISE > ROUNDING:
        return np.linalg.qr(tall)
    triangle = np.linalg.cholesky(gram).T
    return tall @ np.linalg.inv(triangle), triangle
