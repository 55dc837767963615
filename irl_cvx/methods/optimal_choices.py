"""Newton's method for an expert who may never have made a mistake."""

from dataclasses import replace

import numpy as np

from irl_cvx.evidence.likelihood import Fit
from irl_cvx.methods.newton import SMALL_PENALTY, Newton
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.report import Report

# Without a maximum, each step moves some log-probability by about 1.
_SHORT_MOVE = 0.3


class NewtonForOptimal(Newton):
    """`Newton`, where the likelihood is only the way to a reward that is then planned on.

    An optimal expert's likelihood has no maximum, so a penalty fixes the reward's scale. With
    ``penalty="auto"`` one more step is tried without it. If that step is short there is a
    maximum, so the expert is noisy after all, and the rounds go on to it.
    """

    def start(self) -> None:
        self.penalty = SMALL_PENALTY if self.is_auto else self.penalty
        self.penalised: Fit | None = None
        super().start()

    def refine(self, answer: Answer) -> bool:
        again = super().refine(answer)
        self._record()
        if self.is_auto and self.penalised is None and self.outcome == "converged":
            self.penalised = self.centre
            self._restart(self.centre, 0.0)
            return True
        if self.penalised and not self.penalty and self.rounds == 1 and self.move > _SHORT_MOVE:
            self._restart(self.penalised, SMALL_PENALTY)
            return True
        return again

    def _record(self) -> None:
        """The figures that feature matching keeps of a round, here for its soft policy."""
        model, weights = self.model, self.centre.weights
        if model.expert.trajectories is not None and self.centre.policy is not None:
            start = model.expert.start
            mu = model.mdp.feature_expectations(self.centre.policy, model.features, start=start)
            distance = float(np.linalg.norm(model.expert_features - mu))
            self.loop.record(w=weights / (np.linalg.norm(weights) or 1.0), mu=mu, margin=distance)

    def report(self, answer: Answer) -> Report:
        mdp, expert = self.model.mdp, self.model.expert
        report = replace(super().report(answer), matches_features=expert.trajectories is not None)
        if not self.penalty and self.outcome == "converged":
            why = "Took the expert to be noisy: the likelihood of its choices has a maximum."
            return replace(report, notes=[why, *report.notes])
        plan = mdp.plan(answer.reward)
        is_best = plan.losses(mdp) <= self.loop.tolerance * np.ptp(plan.values)
        agreement = float(expert.counts @ is_best / expert.counts.sum())
        why = (
            "Took the expert to be optimal. The likelihood of its choices then has no maximum, so "
            f"a penalty of {self.penalty:g} fixes the reward's scale, and the policy is its plan."
        )
        return replace(
            report,
            policy=plan.policy,
            details={},
            figures={**report.figures, "agreement": agreement},
            headline=[
                f"{agreement:.1%} of the expert's choices are optimal for this reward.",
                *report.headline,
            ],
            notes=[why, *report.notes],
        )
