"""Ratliff, Bagnell and Zinkevich's maximum margin planning."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from irl_cvx import InputError, Model, Term
from irl_cvx.plugin import Answer, Floats, Piece, Report, State, require_number


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MaxMarginPlanning(Term):
    """``-|w|^2 / 2 - C slack^q``: a short w under which the expert beats every policy by its loss.

    That is, ``w @ mu_E + slack >= max_pi (w @ mu_pi + loss_pi)``. The maximum is ``start @ v``
    under ``r + loss + discount P v <= v``, so it is one QP. Below a discount of 1,
    ``certificate.figures["slack"]`` and the value are recomputed by planning.

    Parameters
    ----------
    C : float
        The price of slack.
    q : {1, 2}
    loss : float or array_like, shape (S,) or (S, A)
        What a policy is charged per step. A number is charged on each pair that the expert does
        not use, or if its actions are unknown, in each state that it does not visit.
    """

    C: float = 1.0
    q: int = 1
    loss: Any = 1.0

    formula = "-|w|^2 / 2 - C slack^q, with w.mu_E + slack >= start.v, r + loss + discount P v <= v"
    latex = (
        r"-\tfrac12 \lVert w \rVert^2 - C \zeta^q \quad\text{with}\quad"
        r" w^\top \mu_E + \zeta \ge \alpha^\top v,\; r + \ell + \gamma P v \le v"
    )
    source = "Ratliff, Bagnell and Zinkevich (2006)"
    when_infeasible = (
        "At a discount of 1, MaxMarginPlanning needs a reward that outweighs the loss on every "
        "loop: add a feature that is 1 at every step."
    )
    when_degenerate = (
        "No w lowers the slack by enough to pay for its length. Raise C, or use features that "
        "tell the expert's path from others."
    )

    def __post_init__(self) -> None:
        require_number("C", self.C, strict=True)
        if self.q not in (1, 2):
            raise InputError(f"q must be 1 or 2, not {self.q!r}.")
        if not np.iterable(self.loss):
            require_number("loss", self.loss, strict=True)

    def formulate(self, model: Model) -> Piece:
        w, v = model.weights, cp.Variable(model.mdp.n_states, name="v")
        slack = cp.Variable(name="slack")
        cost = cp.sum_squares(w) / 2 + self.C * (slack if self.q == 1 else cp.square(slack))
        return -cost, [
            slack >= 0,
            model.expert_return + slack >= model.return_of(v),
            model.advantages_of(v) + self._loss(model) <= 0,
            model.cut_offs,
        ]

    def report(self, model: Model, state: State, answer: Answer) -> Report | None:
        if model.mdp.discount == 1:  # the best loop earns 0, which rounding can make pay for ever
            return None
        w = answer.weights
        slack = max(model.best_return(w, self._loss(model)) - float(model.expert_features @ w), 0.0)
        return Report(
            value=-float(w @ w) / 2 - self.C * slack**self.q,
            figures={"slack": slack},
            headline=[f"The expert beats every policy by its loss, less a slack of {slack:.4g}."],
        )

    def _loss(self, model: Model) -> Floats:
        return (
            self._given_loss(model) if np.iterable(self.loss) else self.loss * self._unused(model)
        )

    def _unused(self, model: Model) -> Floats:
        expert, mdp = model.expert, model.mdp
        if expert.has_actions:
            return np.asarray(expert.counts == 0, dtype=float)
        if expert.trajectories is None:
            raise InputError(
                f"{self} cannot tell from feature expectations where the expert goes. Give loss "
                "as an array."
            )
        return np.asarray(~np.isin(mdp.pair_state, expert.trajectories.states), dtype=float)

    def _given_loss(self, model: Model) -> Floats:
        mdp = model.mdp
        try:
            table = np.asarray(mdp.in_order(self.loss, "loss"), dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"loss must be a number or an array of numbers: {error}") from error
        shapes = (mdp.n_states,), (mdp.n_states, mdp.n_actions)
        if table.shape not in shapes:
            raise InputError(f"loss must have shape {shapes[0]} or {shapes[1]}, not {table.shape}.")
        loss: Floats = table[(mdp.pair_state, mdp.pair_action)[: table.ndim]]
        broken = np.flatnonzero(~np.isfinite(loss) | (loss < 0))
        if len(broken):
            where = mdp.describe_pair(broken[0])
            raise InputError(f"The loss of {where} must be finite and not negative.")
        return loss
