"""The rewards that explain an expert, as dense rows in the weights."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np
from scipy.linalg import null_space

from irl_cvx.errors import (
    InputError,
)
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, Indices
from irl_cvx.modeling.vocabulary import Vocabulary
from irl_cvx.solving.compiled import VALUES_LOCK

_MOST_ENTRIES = 20_000_000
_ROUNDING = 1e-9
_PARALLEL = 1e-7


def has_room_for_rows(model: Vocabulary) -> bool:
    return bool(model.mdp.n_pairs * model.features.n_features <= _MOST_ENTRIES)


def require_dense_rows(model: Vocabulary, who: str) -> None:
    """Refuse a model whose expert has no actions, or whose rows are too many to hold."""
    model.require_actions(who)
    n_pairs, n_features = model.mdp.n_pairs, model.features.n_features
    if not has_room_for_rows(model):
        raise InputError(
            f"{who} needs a dense matrix of {n_pairs:,} pairs by {n_features:,} weights, and takes "
            f"at most {_MOST_ENTRIES:,} entries. Use fewer features, such as block_features, or "
            "reward_bounds on a few entries."
        )


def gap_rows(model: Vocabulary, policy: Floats) -> tuple[Floats, Floats]:
    """The matrices that take weights to ``V(s) - Q(s, a)`` per pair, and to V, under a policy."""
    mdp, features = model.mdp, model.features
    values = mdp.chain(policy).values(features.per_pair, features.per_terminal)
    return -bellman.advantages(mdp, features.per_pair, values), values


def completed_policy(model: Vocabulary, completion: Indices) -> Floats:
    """The expert's policy, with these pairs taken in the states where it was not seen."""
    shares = model.expert.probabilities.copy()
    shares[completion] = 1.0
    return model.mdp.spread(shares)


class Polytope:
    """``rows @ w + offsets >= 0``, within the directions of `basis`.

    It holds the expert's rows, completed by the pairs in `completion`, and the linear constraints.

    Attributes
    ----------
    pairs : ndarray of int
        The pair behind each of the first rows. The other rows are the constraints'.
    basis : ndarray, shape (k, dimension)
        Orthonormal directions in which the known equalities let the weights move.
    widths : ndarray
        The length of each row within those directions; 0 for a row that is constant there.
    curved : list of cvxpy.Constraint
        The constraints that are left out, since they are not linear in the weights.
    has_free_variables : bool
        Whether some of those are linear in other variables, which no equality determines.
    """

    def __init__(
        self, model: Vocabulary, completion: Indices, constraints: Sequence[cp.Constraint]
    ) -> None:
        policy = completed_policy(model, completion)
        shares = policy[model.mdp.pair_state, model.mdp.pair_action]
        gaps, self._values = gap_rows(model, policy)
        self._model, self._noise = model, _ROUNDING * np.abs(self._values).max(axis=0)
        matters = (np.abs(gaps) > self._noise).any(axis=1)
        self.pairs = np.flatnonzero(matters & (shares == 0))
        # The rows share one constraint, so the expert's and the user's need a common size.
        self._unit = np.abs(gaps[self.pairs]).max(initial=0.0) or 1.0
        self.rows, self.offsets = gaps[self.pairs] / self._unit, np.zeros(len(self.pairs))
        self.basis = np.eye(model.features.n_features)
        stated = list(constraints)
        self._tied = self._tie_variables([each for each in stated if _is_affine(each)])
        # A variable's own attributes, such as nonneg=True, are constraints too.
        stated += [limit for variable in self._tied for limit in variable.domain]
        self.curved = [constraint for constraint in stated if not self._is_linear(constraint)]
        self.has_free_variables = any(map(_is_affine, self.curved))
        equalities = [gaps[matters & (shares > 0)]]
        for constraint in filter(self._is_linear, stated):
            rows, offsets = self._walls(-constraint.expr)
            if isinstance(constraint, cp.constraints.Equality):
                equalities.append(rows)
            else:
                self.rows = np.vstack([self.rows, rows])
                self.offsets = np.append(self.offsets, offsets)
        self.flatten(np.vstack(equalities))

    def flatten(self, normals: Floats) -> None:
        """Keep only the directions at right angles to these."""
        within = normals @ self.basis / np.linalg.norm(normals, axis=1, keepdims=True)
        within = within[np.linalg.norm(within, axis=1) > _PARALLEL]
        if len(within):
            self.basis = self.basis @ null_space(np.linalg.qr(within, mode="r"), rcond=_PARALLEL)
        widths = np.linalg.norm(self.rows @ self.basis, axis=1)
        self.widths = np.where(widths > _PARALLEL * np.linalg.norm(self.rows, axis=1), widths, 0.0)

    def slacks(self) -> cp.Expression:
        """``rows @ weights + offsets``, with the expert's rows in their sparse form if cheaper."""
        model, n_own = self._model, len(self.pairs)
        if model.has_few_features or not n_own:
            return self.rows @ model.weights + self.offsets
        own = -model.advantages[self.pairs] / self._unit
        if n_own == len(self.rows):
            return own
        return cp.hstack([own, self.rows[n_own:] @ model.weights + self.offsets[n_own:]])

    def _is_linear(self, constraint: cp.Constraint) -> bool:
        known = {v.id for v in (self._model.weights, self._model.values, *self._tied)}
        return _is_affine(constraint) and all(v.id in known for v in constraint.variables())

    def _tie_variables(self, affine: list[cp.Constraint]) -> dict[cp.Variable, Floats]:
        """The other variables that equalities determine, each as a matrix on ``[weights, 1]``."""
        equations = [c.expr for c in affine if isinstance(c, cp.constraints.Equality)]
        own = (self._model.weights.id, self._model.values.id)
        others = {v.id: v for e in equations for v in e.variables() if v.id not in own}.values()
        if not others:
            return {}
        ends = np.cumsum([variable.size for variable in others])
        n_known = self._model.weights.size + 1
        alone = np.split(np.eye(ends[-1], n_known + ends[-1], k=n_known), ends[:-1])
        table = self._table(
            cp.hstack([cp.vec(e, "F") for e in equations]), dict(zip(others, alone, strict=True))
        )
        solved = np.split(-np.linalg.pinv(table[:, n_known:]) @ table[:, :n_known], ends[:-1])
        freedom = np.split(null_space(table[:, n_known:]), ends[:-1])
        return {
            variable: matrix
            for variable, matrix, free in zip(others, solved, freedom, strict=True)
            if np.all(np.abs(free) < _PARALLEL)
            and not (variable.boolean_idx or variable.integer_idx)
        }

    def _table(self, expression: cp.Expression, others: dict[cp.Variable, Floats]) -> Floats:
        """An affine expression as a matrix on ``[weights, 1, ...]``, given the other variables'."""
        model, k = self._model, self._model.weights.size
        n_columns = max([k + 1, *(matrix.shape[1] for matrix in others.values())])
        matrices = {model.weights: np.eye(k), model.values: self._values} | others

        def at(column: int) -> Floats:
            for variable, matrix in matrices.items():
                entries = matrix[:, column] if column < matrix.shape[1] else np.zeros(len(matrix))
                variable.save_value(entries.reshape(variable.shape, order="F"))
            return np.ravel(expression.value).astype(float)

        with VALUES_LOCK, np.errstate(invalid="ignore"):  # an infinite bound gives NaN
            constant = at(n_columns)
            return np.column_stack([at(j) - (j != k) * constant for j in range(n_columns)])

    def _walls(self, expression: cp.Expression) -> tuple[Floats, Floats]:
        """The rows and offsets of an affine expression, less its entries that are constant."""
        table = self._table(expression, self._tied)
        rows, offsets = table[:, :-1], table[:, -1]
        used = {variable.id for variable in expression.variables()}
        noise = self._noise if self._model.values.id in used else 0.0
        if any(variable.id in used for variable in self._tied):  # an equality that ties is 0 = 0
            noise = noise + _ROUNDING * max(
                np.abs(matrix[:, :-1]).max() for matrix in self._tied.values()
            )
        varies = (np.abs(rows) > noise).any(axis=1)
        unit = np.abs(rows[varies]).max(initial=0.0) or 1.0
        return rows[varies] / unit, offsets[varies] / unit


def _is_affine(constraint: cp.Constraint) -> bool:
    is_relation = isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality)
    return is_relation and bool(constraint.expr.is_affine())
