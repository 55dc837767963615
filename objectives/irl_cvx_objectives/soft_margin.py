"""Margins for an expert who makes mistakes."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from irl_cvx import InputError, Model, Term
from irl_cvx.methods import Shortfall
from irl_cvx.plugin import Answer, Indices, Piece, Report, State, require_number

_MOST_LISTED = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SoftMargin(Term):
    """``-sum N(s, a) slack(s, a) / sum N - l1 |w|_1``, with ``Q(s, a) - Q(s, b) >= 1 - slack``.

    Each choice that was seen should lead every other action b by 1, twins aside, and pays for its
    shortfall as often as it was seen. Q is under the expert's observed frequencies.

    The details list the ``mistakes``: a (state, action, count, loss) by label for each choice
    that is not optimal under the returned reward, the largest ``count * loss`` first. The
    certificate's figure ``mistake_share`` is their share of all choices.

    Parameters
    ----------
    l1 : float
        Of the rewards with the least slack, it picks a small one. Each weight is measured in
        units of its feature's largest value.
    """

    l1: float = 1e-4

    formula = "-sum N(s, a) slack(s, a) / sum N - l1 |w|_1, with Q(s, a) - Q(s, b) >= 1 - slack"
    latex = (
        r"-\frac{\sum N(s, a)\, \xi(s, a)}{\sum N} - \lambda \lVert w \rVert_1, \quad "
        r"Q(s, a) - Q(s, b) \ge 1 - \xi(s, a), \quad \xi \ge 0"
    )
    when_degenerate = (
        "No reward sets the commoner choices apart, or a penalty outweighs them. Where no action "
        "has a majority, use Likelihood()."
    )

    def __post_init__(self) -> None:
        require_number("l1", self.l1)

    def formulate(self, model: Model) -> Piece:
        model.require_actions(str(self))
        chosen, other = _contests(model)
        if not len(chosen):
            raise InputError(f"{self} needs a state where the expert had two distinct actions.")
        slack = Shortfall(model, chosen, other, model.expert.counts / model.expert.counts.sum())
        return -slack - self.l1 * cp.norm1(cp.multiply(model.features.sizes, model.weights))

    def report(self, model: Model, state: State, answer: Answer) -> Report:
        mdp, counts = model.mdp, model.expert.counts
        loss = mdp.plan(answer.reward).losses(mdp)
        wrong = np.flatnonzero((counts > 0) & (loss > 1000 * state.loop.tolerance))
        wrong = wrong[np.argsort(-(counts * loss)[wrong], kind="stable")]
        mistakes = zip(
            map(mdp.state_labels.__getitem__, mdp.pair_state[wrong].tolist()),
            map(mdp.action_labels.__getitem__, mdp.pair_action[wrong].tolist()),
            counts[wrong].tolist(),
            loss[wrong].tolist(),
            strict=True,
        )
        share = float(counts[wrong].sum() / counts.sum())
        worst = "; ".join(mdp.describe_pair(pair) for pair in wrong[:_MOST_LISTED])
        note = f"The costliest of {len(wrong):,} in details['mistakes']: {worst}."
        return Report(
            figures={"mistake_share": share},
            details={"mistakes": tuple(mistakes)},
            headline=[f"The reward treats {share:.2%} of the expert's choices as mistakes."],
            notes=[note] if len(wrong) else [],
        )


def _contests(model: Model) -> tuple[Indices, Indices]:
    """Each pair that was seen, against each pair of its state that is no twin of it."""
    mdp, features = model.mdp, model.features.per_pair
    seen = np.flatnonzero(model.expert.counts)
    row, action = np.nonzero(mdp.available[mdp.pair_state[seen]])
    chosen, other = seen[row], mdp.pair_index(mdp.pair_state[seen[row]], action)
    difference = abs(mdp.continuing[chosen] - mdp.continuing[other]).sum(axis=1)
    difference += abs(features[chosen] - features[other]) @ (1 / model.features.sizes)
    return chosen[difference > 1e-12], other[difference > 1e-12]
