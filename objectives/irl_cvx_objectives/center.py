"""The Chebyshev centre of the set of rewards that explain the expert."""

import cvxpy as cp
import numpy as np

from irl_cvx import IRLError, Model, UnboundedError, term
from irl_cvx.methods import Method, Polytope
from irl_cvx.plugin import Answer, Piece, Report
from irl_cvx_objectives.expert_optimal import NO_MARGIN, ExpertOptimal
from irl_cvx_objectives.penalties import Bounded


@term(
    needs="affine margins",
    latex=r"t,\quad a_i^\top w + b_i \ge t\, \lVert a_i \rVert_2 \ \text{for every row } i",
    when_degenerate=NO_MARGIN,
)
def Center(model: Model) -> Piece:
    """``max t, a_i . w + b_i >= t |a_i|_2``: the Chebyshev centre of the set of rewards.

    The rows are the expert's and the linear constraints, so the value is the radius of the largest
    ball of weights that all explain the expert. Other constraints hold at the centre only. Where
    ties or equalities make the set flat, the ball lies within it. If the radius has no limit, the
    weights are bounded, by 1 where the constraints leave room, and the result says so.

    For an expert seen in only some states the set is not convex. Actions are then fixed in the
    other states: the ball is truly inside the set, but the result is ``"local"``.

    `details` has the ``radius``, and the ``dimension`` of the set.
    """
    return _LargestBall(model)


class _LargestBall(Method):
    """The equation, with a second round if the set is unbounded, thin or flat."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def build(self) -> Piece:
        t = self.radius = cp.Variable(name="radius")
        self.slacks, self.norms, given = self.polytope.stated()
        return t, [self.slacks >= t * self.norms, ExpertOptimal(), *given, *self.box]

    def start(self) -> None:
        self._read_walls([] if self.loop.restrictions else [Bounded()])

    def _read_walls(self, box: list[Bounded]) -> None:
        model, given = self.model, [*self.loop.constraints, *box]
        near = np.zeros(model.features.n_features)
        if not model.margin_map.is_linear and len(model.rivals):
            # Unseen actions come from a reward that gives the expert many leads.
            leads = cp.minimum(model.margins, 0.01 * model.features.unit)
            near = self.loop.solve(cp.sum(leads), [ExpertOptimal(), *given]).weights
        constraints = self.loop.relaxation(0 * model.weights[0], given).constraints
        self.box, self.polytope = box, Polytope(model, constraints, near, who=str(self))
        self.n_open = self.polytope.axes.shape[1]  # the directions that no known equality fixes

    def refine(self, answer: Answer) -> bool:
        polytope = self.polytope
        if polytope.is_round:
            answer.adopt(answer.following(answer.evaluate(polytope.point)))
            return False
        # A solver cannot measure a radius near its tolerance, or see a row that is as faint.
        noise = 10 * self.loop.tolerance * max(answer.unit, np.abs(answer.weights).max())
        depth = np.min(answer.evaluate(self.slacks) / self.norms)
        if depth > max(noise, 0.99 * float(answer.evaluate(self.radius))):
            return False
        polytope.round(answer.weights)
        return True

    def recover(self, error: IRLError) -> bool:
        if self.box or not isinstance(error, UnboundedError):
            return False
        given = [ExpertOptimal(), *self.loop.constraints]
        least = -self.loop.solve(-cp.norm_inf(self.model.weights), given).value
        self._read_walls([Bounded(max(1.0, float(f"{2 * least:.2g}")))])
        return True

    def report(self, answer: Answer) -> Report:
        radius, dimension = float(answer.evaluate(self.radius)), self.polytope.axes.shape[1]
        notes = [f"The set is unbounded, so this is its centre within {box}." for box in self.box]
        if dimension < self.n_open:
            notes.append(
                f"The set is flat in {self.n_open - dimension} of {self.n_open} directions. The "
                "radius holds in the others only."
            )
        if is_local := bool(self.polytope.completion):
            notes.append(
                "Actions were fixed in the states where the expert was not seen, so a larger "
                "ball may exist."
            )
        details = {"radius": radius, "dimension": dimension}
        return Report(details=details, notes=notes, is_local=is_local)
