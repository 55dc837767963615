"""The largest ball inside the set of rewards, within whatever directions the set has."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from irl_cvx.errors import IRLError, IRLWarning, UnboundedError
from irl_cvx.mdp.arrays import Floats, Indices
from irl_cvx.methods.completions import planned_pairs, taking
from irl_cvx.methods.polytope import Polytope, require_dense_rows
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece, Term
from irl_cvx.modeling.vocabulary import Vocabulary

_SOME_LEAD = 1e-2


class LargestBall(Method):
    """The radius of a ball of weights inside the expert's rows and the linear constraints.

    Where the set proves flat, the ball is confined to it and the round is repeated. Where it is
    unbounded, a box is added.

    Parameters
    ----------
    model : Model
    fits : callable
        ``fits(radius, slacks, widths)`` gives the constraint that the ball clears every row.
    optimal : Term
        The constraint that the expert is optimal.
    box : callable
        ``box(r_max)`` gives a bound on the weights.
    """

    def __init__(
        self,
        model: Vocabulary,
        fits: Callable[[cp.Variable, cp.Expression, Floats], cp.Constraint],
        optimal: Term,
        box: Callable[[float], Term],
    ) -> None:
        self.model, self.fits, self.optimal, self.make_box = model, fits, optimal, box

    def start(self) -> None:
        require_dense_rows(self.model, str(self))
        self.box = [] if self.loop.restrictions else [self.make_box(1.0)]
        self.completion = self._completion()
        self._survey()

    def _survey(self) -> None:
        stated = self.loop.relaxation(
            0 * self.model.weights[0], [*self.loop.constraints, *self.box]
        )
        completion = None if self.loop.relaxed else self.completion
        self.polytope = Polytope(self.model, completion, stated.constraints)
        self.n_open = self.polytope.basis.shape[1]  # the directions that no known equality fixes

    def build(self) -> Piece:
        polytope, self.radius = self.polytope, cp.Variable(name="radius")
        self.inside = None
        ball = [] if polytope.basis.size else [self.radius == 0]
        if polytope.widths.any():
            self.inside = self.fits(self.radius, polytope.slacks(), polytope.widths)
            ball = [self.inside]
        return self.radius, [*ball, self.optimal, *taking(self.model, self.completion), *self.box]

    def refine(self, answer: Answer) -> bool:
        """A radius of 0 means that some rows can only hold as equalities. The duals name them."""
        negligible = self.loop.tolerance * max(answer.unit, np.abs(answer.weights).max())
        if self.inside is None or answer.evaluate(self.radius) > negligible:
            return False
        if not self.loop.is_only(self.term):  # another term may be what keeps the radius down
            answer = self.loop.solve_plain(cp.minimum(self.radius, 1), answer.constraints)
        duals = answer.dual(self.inside)
        if duals is None or answer.value > negligible:
            return False
        shares = duals * self.polytope.widths
        self.polytope.flatten(self.polytope.rows[shares > 1e-3 * shares.max()])
        return bool(shares.max() > 0)

    def recover(self, error: IRLError) -> bool:
        if self.box or not isinstance(error, UnboundedError):
            return False
        given = [self.optimal, *taking(self.model, self.completion), *self.loop.constraints]
        least = -self.loop.solve(-cp.norm_inf(self.model.weights), given).value
        self.box = [self.make_box(max(1.0, float(f"{2 * least:.2g}")))]
        self._survey()
        return True

    def report(self, answer: Answer) -> Report:
        notes = [f"The set is unbounded, so this is its centre within {box}." for box in self.box]
        if n_flat := self.n_open - self.polytope.basis.shape[1]:
            notes.append(
                f"The set is flat, or thinner than the tolerance, in {n_flat} of {self.n_open} "
                "directions. The radius holds in the others only."
            )
        if len(self.completion):
            notes.append(
                "Actions were fixed in the states where the expert was not seen, so a deeper "
                "reward may exist."
            )
        loose = IRLWarning(
            "A linear constraint has a variable that no equality ties to the weights, so it holds "
            "at the centre only, and the radius may be too large. Write it in the weights alone."
        )
        return Report(
            warnings=[loose] if self.polytope.has_free_variables else [],
            details={
                "radius": float(answer.evaluate(self.radius)),
                "dimension": self.polytope.basis.shape[1],
            },
            notes=notes,
            is_local=bool(len(self.completion)),
        )

    def _completion(self) -> Indices:
        """Actions for the unseen states, from a reward that gives the expert many leads."""
        if self.model.is_complete or self.loop.relaxed:
            return np.zeros(0, np.intp)
        some = _SOME_LEAD * self.model.features.unit
        leads = cp.sum(cp.minimum(self.model.margins, some)) if len(self.model.rivals) else 0
        given = [self.optimal, *self.loop.constraints, *self.box]
        return planned_pairs(self.model, self.loop.solve(leads, given).weights)
