"""The rewards that explain an expert, as dense rows in the weights."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import null_space

from irl_cvx.errors import InputError
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, Indices, largest
from irl_cvx.methods.completions import experts, plain_parts, shared_out
from irl_cvx.modeling.expert_part import ExpertPart
from irl_cvx.modeling.part import Part
from irl_cvx.modeling.terms import brief
from irl_cvx.modeling.vocabulary import Vocabulary
from irl_cvx.solving.compiled import VALUES_LOCK
from irl_cvx.solving.evaluation import violation_of

_MOST_ENTRIES = 20_000_000
_ROUNDING = 1e-9
_PARALLEL = 1e-7


def count_rows(model: Vocabulary) -> int:
    """The pairs of each expert's MDP, and the margins of any other evidence."""
    own = experts(model)
    others = (len(part.rivals) for part in plain_parts(model) if part not in own)
    return sum(part.mdp.n_pairs for part in own) + sum(others)


def has_room_for_rows(model: Vocabulary) -> bool:
    return bool(count_rows(model) * model.features.n_features <= _MOST_ENTRIES)


def require_dense_rows(model: Vocabulary, who: str) -> None:
    """Refuse a model whose expert has no actions, or whose rows are too many to hold."""
    model.require_actions(who)
    n_pairs, n_features = count_rows(model), model.features.n_features
    if not has_room_for_rows(model):
        raise InputError(
            f"{who} needs a dense matrix of {n_pairs:,} pairs by {n_features:,} weights, and takes "
            f"at most {_MOST_ENTRIES:,} entries. Use fewer features, such as block_features, or "
            "reward_bounds on a few entries."
        )


def gap_rows(part: ExpertPart, policy: Floats) -> tuple[Floats, Floats]:
    """The matrices that take weights to ``V(s) - Q(s, a)`` per pair, and to V, under a policy."""
    mdp, features = part.mdp, part.features
    values = mdp.chain(policy).values(features.per_pair, features.per_terminal)
    return -bellman.advantages(mdp, features.per_pair, values), values


def completed_policy(part: ExpertPart, completion: Indices) -> Floats:
    """The expert's policy, with these pairs taken in the states where it was not seen."""
    shares = part.expert.probabilities.copy()
    shares[completion] = 1.0
    return part.mdp.spread(shares)


def linear_rows(part: Part) -> tuple[Floats, Floats]:
    """The matrices that take weights to a part's margins and to its ties, less rows of zeros."""
    if not part.is_complete:
        raise InputError(
            f"This needs margins that are linear in the weights, and those of {part.evidence} are "
            "not. Give the expert's action in every state."
        )
    units = np.eye(part.features.n_features)
    margins = part.margin_rows(part.rivals.positions).toarray() if len(part.rivals) else units[:0]
    ties = [units[:0]]
    for tie in part.ties:
        with VALUES_LOCK:
            columns = []
            for unit in units:
                for variable in tie.variables():
                    variable.save_value(part.model.implied(variable, unit))
                columns.append(np.ravel(tie.value))
        ties.append(np.column_stack(columns))
    noise, tied = _ROUNDING * np.abs(np.vstack([margins, *ties])).max(0, initial=0), np.vstack(ties)
    return margins[(np.abs(margins) > noise).any(1)], tied[(np.abs(tied) > noise).any(1)]


class Polytope:
    """``rows @ w + offsets >= 0``, within the directions of `basis`.

    It holds every part's rows, completed by the pairs in `completion`, and the linear constraints.
    With None for `completion`, experts that were only partly seen are left out.

    Attributes
    ----------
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
        self, model: Vocabulary, completion: Indices | None, constraints: Sequence[cp.Constraint]
    ) -> None:
        k = model.features.n_features
        self._model, self._noise = model, np.zeros(k)
        self._values: dict[cp.Variable, Floats] = {}
        # The pairs behind the first rows, and their unit. Rows from different sources share one
        # constraint, so they need a common size.
        self._sparse: list[tuple[ExpertPart, Indices, float]] = []
        blocks, equalities = [np.zeros((0, k))], [np.zeros((0, k))]
        stated_parts = [p for p in plain_parts(model) if p.is_complete or completion is not None]
        for part, own in shared_out(model, np.zeros(0, int) if completion is None else completion):
            if part in stated_parts:
                stated_parts.remove(part)
                rows, ties = self._expert_rows(part, own)
                blocks, equalities = [*blocks, rows], [*equalities, ties]
        for rows, ties in map(linear_rows, stated_parts):
            blocks, equalities = [*blocks, rows / (largest(rows) or 1.0)], [*equalities, ties]
        self.rows, self.basis = np.vstack(blocks), np.eye(k)
        self.offsets = np.zeros(len(self.rows))
        stated = list(constraints)
        relaxed = {part.values.id for part in experts(model)} - {v.id for v in self._values}
        plain = [c for c in stated if not any(v.id in relaxed for v in c.variables())]
        self._tied = self._tie_variables([each for each in plain if _is_affine(each)])
        # A variable's own attributes, such as nonneg=True, are constraints too.
        stated += [limit for variable in self._tied for limit in variable.domain]
        self.curved = [constraint for constraint in stated if not self._is_linear(constraint)]
        self.has_free_variables = any(map(_is_affine, self.curved))
        for constraint in filter(self._is_linear, stated):
            rows, offsets = self._walls(-constraint.expr)
            if isinstance(constraint, cp.constraints.Equality):
                equalities.append(rows)
            else:
                self.rows = np.vstack([self.rows, rows])
                self.offsets = np.append(self.offsets, offsets)
        self.flatten(np.vstack(equalities))

    def _expert_rows(self, part: ExpertPart, completion: Indices) -> tuple[Floats, Floats]:
        """The rows that must not be negative, and those that must be 0."""
        policy = completed_policy(part, completion)
        shares = policy[part.mdp.pair_state, part.mdp.pair_action]
        gaps, self._values[part.values] = gap_rows(part, policy)
        noise = _ROUNDING * np.abs(self._values[part.values]).max(axis=0)
        self._noise, matters = np.maximum(self._noise, noise), (np.abs(gaps) > noise).any(axis=1)
        pairs = np.flatnonzero(matters & (shares == 0))
        unit = largest(gaps[pairs]) or 1.0
        self._sparse += [(part, pairs, unit)] if len(pairs) else []
        return gaps[pairs] / unit, gaps[matters & (shares > 0)]

    def excess(self, weights: Floats) -> float:
        """How far some weights break the `curved` constraints, beyond rounding."""
        total = 0.0
        for constraint, variables in self._curved_variables:
            values = [self._value(variable, weights) for variable in variables]
            if any(value is None for value in values):
                raise InputError(
                    f"The constraint {brief(constraint)} has a variable that the weights do not "
                    "determine, so no point can be tested. Write it in the weights alone."
                )
            with VALUES_LOCK:
                for variable, value in zip(variables, values, strict=True):
                    variable.save_value(value)
                broken = np.nan_to_num(violation_of(constraint, 0.0), nan=np.inf, posinf=np.inf)
            total += max(broken - _ROUNDING * max(map(largest, values), default=1.0), 0.0)
        return total

    @cached_property
    def _curved_variables(self) -> list[tuple[cp.Constraint, list[cp.Variable]]]:
        return [(constraint, constraint.variables()) for constraint in self.curved]

    def _value(self, variable: cp.Variable, weights: Floats) -> Any:
        if variable in self._tied:
            return (self._tied[variable] @ np.append(weights, 1)).reshape(variable.shape, order="F")
        return self._model.implied(variable, weights)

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
        model, n_own = self._model, sum(len(pairs) for _, pairs, _ in self._sparse)
        if model.has_few_features or not n_own:
            return self.rows @ model.weights + self.offsets
        own = [-part.advantages[pairs] / unit for part, pairs, unit in self._sparse]
        if n_own < len(self.rows):
            own.append(self.rows[n_own:] @ model.weights + self.offsets[n_own:])
        return own[0] if len(own) == 1 else cp.hstack(own)

    def _is_linear(self, constraint: cp.Constraint) -> bool:
        known = {v.id for v in (self._model.weights, *self._values, *self._tied)}
        return _is_affine(constraint) and all(v.id in known for v in constraint.variables())

    def _tie_variables(self, affine: list[cp.Constraint]) -> dict[cp.Variable, Floats]:
        """The other variables that equalities determine, each as a matrix on ``[weights, 1]``."""
        equations = [c.expr for c in affine if isinstance(c, cp.constraints.Equality)]
        own = {variable.id for variable in (self._model.weights, *self._values)}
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
        matrices = {model.weights: np.eye(k)} | self._values | others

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
        noise = self._noise if any(variable.id in used for variable in self._values) else 0.0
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
