"""The reward deepest inside the set of those that explain the expert."""

import cvxpy as cp

from irl_cvx import Model, Term
from irl_cvx.methods import LargestBall
from irl_cvx.plugin import Floats, Piece
from irl_cvx_objectives.expert_optimal import NO_MARGIN, ExpertOptimal
from irl_cvx_objectives.penalties import Bounded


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
    when_degenerate = NO_MARGIN
    is_one_program = False

    def formulate(self, model: Model) -> Piece:
        def ball_fits(t: cp.Variable, slacks: cp.Expression, row_norms: Floats) -> cp.Constraint:
            return slacks >= t * row_norms

        return LargestBall(model, ball_fits, ExpertOptimal(), Bounded)
