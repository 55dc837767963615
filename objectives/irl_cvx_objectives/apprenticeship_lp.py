"""Syed, Bowling and Schapire's linear program."""

import cvxpy as cp

from irl_cvx import Model, Term
from irl_cvx.methods import PolicyFromDuals
from irl_cvx.plugin import Answer, Piece, Report, State


class ApprenticeshipLP(Term):
    """``w @ mu_E - start @ v``: the policy that leads the expert most on every feature, by one LP.

    w is on the simplex, and ``r + discount P v <= v``. This is the dual of the paper's LP, which
    finds the policy whose least lead over the expert, ``min_i (mu_i - mu_E,i)``, is largest. The
    value is that lead, negated, and the result's ``policy`` is that policy, read from the duals.

    It assumes that no true weight is negative: negate costs, and give a feature of unknown sign
    twice, once with each sign. ``certificate.figures["least_lead"]`` is recomputed from the
    policy, whose return exceeds the expert's by at least that for every w on the simplex.
    """

    formula = "w.mu_E - start.v, with r + discount P v <= v, w >= 0, sum w = 1"
    latex = (
        r"w^\top \mu_E - \alpha^\top v \quad\text{with}\quad r + \gamma P v \le v,\;"
        r" w \ge 0,\; \mathbf 1^\top w = 1"
    )
    source = "Syed, Bowling and Schapire (2008), the dual of LPAL"
    when_infeasible = (
        "ApprenticeshipLP needs weights >= 0 that sum to 1, and at a discount of 1 no loop may pay."
    )
    when_degenerate = (
        "No policy can lead the expert on every feature, as when features sum to a constant. The "
        "policy still stands; for a reward, use MaxMarginPlanning()."
    )

    def formulate(self, model: Model) -> Piece:
        w, v = model.weights, cp.Variable(model.mdp.n_states, name="v")
        bellman = PolicyFromDuals(model, model.advantages_of(v) <= 0)
        lead = model.expert_return - model.return_of(v)
        return lead, [bellman, w >= 0, cp.sum(w) == 1, model.cut_offs]

    def report(self, model: Model, state: State, answer: Answer) -> Report:
        w = answer.weights
        return Report(value=float(model.expert_features @ w) - model.best_return(w))
