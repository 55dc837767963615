"""A solver of one's own: here Clarabel, held to shorter steps."""

from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL

from irl_cvx.plugin import Backend


class ShortSteps(CLARABEL):
    def name(self):
        return "SHORT_STEPS"


backend = Backend(
    ShortSteps(),
    tolerances=("tol_feas", "tol_gap_abs", "tol_gap_rel"),
    time_limit="time_limit",
    attempts=[(1, {"max_step_fraction": 0.7})],
)
