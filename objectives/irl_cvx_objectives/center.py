"""The reward deepest inside the set of those that explain the expert."""

import cvxpy as cp
import numpy as np

from irl_cvx import IRLError, IRLWarning, Model, Term, UnboundedError
from irl_cvx.plugin import Answer, Indices, Piece, Report, State
from irl_cvx_objectives.expert_optimal import ExpertOptimal, feature_unit
from irl_cvx_objectives.margin_l1 import NO_MARGIN
from irl_cvx_objectives.penalties import Bounded
from irl_cvx_objectives.polytope import Polytope, require_dense_rows
from irl_cvx_objectives.unseen_actions import planned_pairs, taking

_SOME_LEAD = 1e-2


class Center(Term):
    """``max t, a_i . w + b_i >= t |a_i|_2``: the reward deepest inside the set, Chebyshev's centre.

    The rows are the expert's and the linear constraints, so the value is the radius of the largest
    ball of weights that all explain the expert. Other constraints hold at the centre only. Where
    ties or equalities make the set flat, the ball lies within it. If the radius has no limit, the
    weights are bounded, by 1 where the constraints leave room, and the result says so.

    For an expert seen in only some states the set is not convex. Actions are then fixed in the
    other states: the ball is truly inside the set, but the result is ``"local"``.

    `details` has the ``radius``, and the ``dimension`` of the set.
    """

    formula = "t, where a_i . w + b_i >= t |a_i|_2 for every row i"
    latex = r"t,\quad a_i^\top w + b_i \ge t\, \lVert a_i \rVert_2 \ \text{for every row } i"

    def start(self, model: Model, state: State) -> None:
        require_dense_rows(model, str(self))
        state.box = [] if state.loop.constraints else [Bounded(1.0)]
        state.completion = self._completion(model, state)
        state.polytope = Polytope(model, state.completion, [*state.loop.constraints, *state.box])

    def build(self, model: Model, state: State) -> Piece:
        polytope, radius = state.polytope, cp.Variable(name="radius")
        has_walls = polytope.widths.any()
        state.radius = radius
        state.inside = polytope.slacks() >= radius * polytope.widths if has_walls else None
        is_point = not polytope.basis.size
        ball = [state.inside] if has_walls else [radius == 0] if is_point else []
        return radius, [*ball, ExpertOptimal(), *taking(model, state.completion), *state.box]

    def refine(self, model: Model, state: State, answer: Answer) -> bool:
        """A radius of 0 means that some rows can only hold as equalities. The duals name them."""
        negligible = state.loop.tolerance * max(answer.unit, np.abs(answer.weights).max())
        if state.inside is None or answer.evaluate(state.radius) > negligible:
            return False
        if state.loop.objective is not self:  # another term may be what keeps the radius down
            answer = state.loop.solve_plain(cp.minimum(state.radius, 1), answer.constraints)
        duals = answer.dual(state.inside)
        if duals is None or answer.value > negligible:
            return False
        shares = duals * state.polytope.widths
        state.polytope.flatten(state.polytope.rows[shares > 1e-3 * shares.max()])
        return bool(shares.max() > 0)

    def recover(self, model: Model, state: State, error: IRLError) -> bool:
        if state.box or not isinstance(error, UnboundedError):
            return False
        given = [ExpertOptimal(), *taking(model, state.completion), *state.loop.constraints]
        least = -state.loop.solve(-cp.norm_inf(model.weights), given).value
        state.box = [Bounded(max(1.0, float(f"{2 * least:.2g}")))]
        state.polytope = Polytope(model, state.completion, [*state.loop.constraints, *state.box])
        return True

    def report(self, model: Model, state: State, answer: Answer) -> Report:
        notes = [f"The set is unbounded, so this is its centre within {box}." for box in state.box]
        if len(state.completion):
            notes.append(
                "Actions were fixed in the states where the expert was not seen, so a deeper "
                "reward may exist."
            )
        loose = IRLWarning(
            "A linear constraint has a variable that no equality ties to the weights, so it holds "
            "at the centre only, and the radius may be too large. Write it in the weights alone."
        )
        return Report(
            warnings=[loose] if state.polytope.has_free_variables else [],
            details={
                "radius": float(answer.evaluate(state.radius)),
                "dimension": state.polytope.basis.shape[1],
            },
            notes=notes,
            is_local=bool(len(state.completion)),
            degenerate_cause=NO_MARGIN,
        )

    def _completion(self, model: Model, state: State) -> Indices:
        """Actions for the unseen states, from a reward that gives the expert many leads."""
        if model.expert.is_complete:
            return np.zeros(0, np.intp)
        some = _SOME_LEAD * feature_unit(model)
        leads = cp.sum(cp.minimum(model.margins, some)) if len(model.rivals) else 0
        given = [ExpertOptimal(), *state.loop.constraints, *state.box]
        return planned_pairs(model, state.loop.solve(leads, given).weights)
