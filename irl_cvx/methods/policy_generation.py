"""Stating the expert's lead over every policy through a few of them."""

from collections.abc import Callable

import numpy as np

from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.methods.policy_pool import Planning, PolicyPool
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece
from irl_cvx.modeling.vocabulary import Vocabulary


class PolicyGeneration(Method):
    """``program(leads)``, where row j of `leads` is ``mu_E - mu_j`` for the policies so far.

    Each round adds the best policy for the last weights, and the first chooses at random. It has
    no test of convergence, so the result is ``"local"``, and its policy is the plan for its
    reward. If the expert's longest trajectory was cut off, policies are measured over as many
    steps. Otherwise any cost would put the expert ahead, merely for having stopped sooner.

    Parameters
    ----------
    model : Model
    program : callable
        Takes an array of shape (n, k), and gives a value or ``(value, constraints)``.
    rounds : int
    planning : Planning, optional
    """

    def __init__(
        self,
        model: Vocabulary,
        program: Callable[[Floats], Piece],
        *,
        rounds: int = 30,
        planning: Planning | None = None,
    ) -> None:
        self.model, self.program, self.rounds = model, program, rounds
        self.planning = planning or Planning()

    def start(self) -> None:
        self.pool = PolicyPool(self.model, self.planning, self._horizon())

    def _horizon(self) -> int | None:
        mdp, expert = self.model.mdp, self.model.expert
        if expert.trajectories is None or not (mdp.has_table or expert.has_actions):
            return None
        lengths = expert.trajectories.lengths
        return None if expert.ended[lengths.argmax()] else int(lengths.max())

    def build(self) -> Piece:
        return self.program(self.pool.leads)

    def refine(self, answer: Answer) -> bool:
        self.loop.record(w=answer.weights, mu=self.pool.members[-1].mu)
        if len(self.pool) >= self.rounds:
            return False
        self.pool.add(self.pool.best_response(answer.weights))
        return True

    def report(self, answer: Answer) -> Report:
        mdp, expert = self.model.mdp, self.model.expert
        response = self.pool.best_response(answer.weights)
        regret = float(answer.weights @ (response.mu - self.pool.expert_mu))
        figures = {"regret": regret}
        source = "" if mdp.has_table else f", as estimated from {self.planning.rollouts:,} rollouts"
        headline = [
            f"Under this reward, the planned policy's return less the expert's is {regret:.4g}"
            f"{source}."
        ]
        if mdp.has_table and expert.has_actions:
            plan = mdp.plan(answer.reward)
            scale = max(largest(plan.values), largest(answer.reward))
            loses = plan.losses(mdp) > self.loop.tolerance * scale
            n_broken = len(np.unique(mdp.pair_state[loses & (expert.counts > 0)]))
            n_seen = int(expert.observed.sum())
            figures["held_out_broken"] = n_broken / n_seen
            headline.append(
                f"An action beats the expert's in {n_broken / n_seen:.1%} of {n_seen:,} states."
            )
        return Report(
            policy=response.policy.astype(float),
            figures=figures,
            details=self.pool.details(),
            headline=headline,
            is_local=True,
        )
