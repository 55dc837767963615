"""Reading a policy from the duals of Bellman rows."""

import cvxpy as cp
import numpy as np

from irl_cvx.errors import SolverError
from irl_cvx.mdp.arrays import largest
from irl_cvx.methods.feature_matching import POLICY_ONLY
from irl_cvx.methods.policy_pool import policy_of
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece
from irl_cvx.modeling.vocabulary import Vocabulary


class PolicyFromDuals(Method):
    """The constraint ``advantages_of(v) <= 0``, whose duals give the result's policy.

    Those duals are the policy's discounted visits to each pair. Its least lead over the expert
    in any feature, ``min_i (mu_i - mu_E,i)``, is recomputed as ``figures["least_lead"]``.

    Parameters
    ----------
    model : Model
    bellman : cvxpy.Constraint
    """

    is_one_program = True

    def __init__(self, model: Vocabulary, bellman: cp.Constraint) -> None:
        self.model, self.bellman = model, bellman

    def build(self) -> Piece:
        return [self.bellman]

    def report(self, answer: Answer) -> Report:
        model, mdp, occupancy = self.model, self.model.mdp, answer.dual(self.bellman)
        if occupancy is None:
            raise SolverError(
                f"{self} reads its policy from dual values, and {answer.solver} gave none. Use "
                "another solver, and no integer variables."
            )
        policy = policy_of(mdp, occupancy, mdp.plan(answer.reward).policy)
        mu = mdp.feature_expectations(policy, model.features, start=model.expert.start)
        lead = float(np.min(mu - model.expert_features))
        # These two are the objectives of a primal and a dual solution, so agreement proves both.
        allowed = model.best_return(answer.weights) - model.expert_features @ answer.weights
        size = max(largest(mu), largest(model.expert_features))
        is_alone = self.owner is not None and self.loop.is_only(self.owner)
        if is_alone and abs(lead - allowed) > 100 * self.loop.tolerance * size:
            raise SolverError(
                f"{answer.solver}'s policy leads the expert by {lead:.6g}, but its weights allow "
                f"{allowed:.6g}. Try another solver."
            )
        return Report(
            policy=policy,
            matches_features=True,
            figures={"least_lead": lead},
            headline=[
                "For all weights >= 0 that sum to 1, the policy's return less the expert's is at "
                f"least {lead:.4g}."
            ],
            notes=[POLICY_ONLY],
        )
