"""The search over supports for the fewest weights that are not zero."""

from contextlib import suppress

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InfeasibleError, InputError, SolverError
from irl_cvx.methods.completions import planned_pairs, taking
from irl_cvx.methods.support_search import SupportSearch
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.method import Method
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import Piece, Term
from irl_cvx.modeling.vocabulary import Vocabulary

_MOST_WEIGHTS_BY_DEFAULT = 64
_MOST_ENTRIES_BY_DEFAULT = 1_000_000  # past this, one LP of the proof takes all its time
_MOST_WEIGHTS = 500
_SECONDS_BY_DEFAULT = 20.0


class FewestWeights(Method):
    """``-|w|_0`` over the rewards on M that give the expert some lead, as a value.

    The fewest that M allows are tried first. Failing that, reweighted L1 finds a sparse reward,
    and a mixed-integer LP finds a sparser one or proves that there is none. Of the rewards with
    those entries and signs, the one with the largest sum of margins is returned.

    Parameters
    ----------
    model : Model
    optimal, on_m : Term
        The constraints that the expert is optimal, and that the reward is on M.
    center : bool
        Whether `on_m` requires ``sum R = 0``.
    exact : bool, optional
        As for `Sparsest`.
    """

    commits = True

    def __init__(
        self, model: Vocabulary, optimal: Term, on_m: Term, *, center: bool, exact: bool | None
    ) -> None:
        self.model, self.optimal, self.on_m = model, optimal, on_m
        self.center, self.exact = center, exact

    def start(self) -> None:
        model = self.model
        if self.exact and model.expert_part.features.n_features > _MOST_WEIGHTS:
            raise InputError(
                f"{self} takes at most {_MOST_WEIGHTS} weights, not {model.features.n_features:,}. "
                "Leave out exact=True to use reweighted L1, or see two_sparse_rewards."
            )
        self.lead = model.expert_part.combined_margins(np.ones(len(model.rivals)))
        self.face: list[cp.Constraint] | None = None
        self.support = np.ones(model.features.n_features, dtype=bool)

    def build(self) -> Piece:
        if self.face is None:  # the convex part alone, so that a contradiction shows at once
            return 0 * self.lead, [self.optimal, self.on_m]
        return self.lead, [self.optimal, *self.face]

    def refine(self, answer: Answer) -> bool:
        if self.face is not None:
            flaw = answer.adopt({self.model.weights: np.where(self.support, answer.weights, 0.0)})
            if flaw is not None:
                raise SolverError(f"{answer.solver}'s reward needs its tiny entries: {flaw}.")
            return False
        search = SupportSearch(self.model, self.loop, self.optimal, self.on_m, center=self.center)
        self.is_exact, self.method = self._run(search)
        if search.best is None and self.is_exact:
            advice = self.owner.when_degenerate if self.owner else ""
            raise InfeasibleError(f"Every reward that is left is degenerate. {advice}")
        if search.best is None or (self.exact and not self.is_exact):
            raise SolverError(
                f"{self} {'found no reward' if search.best is None else 'has no proof'}. The exact "
                "search needs exact=True or few weights, linear constraints, independent features "
                "and a solver that takes integers, such as HIGHS."
            )
        self.support = search.best != 0
        entries, signs = search.entries @ self.model.weights, np.sign(search.entries @ search.best)
        self.face = [
            *([] if self.support.all() else [self.model.weights[~self.support] == 0]),
            *([cp.sum(entries) == 0] if self.center else []),
            *([] if signs.all() or self.model.features.is_free else [entries[signs == 0] == 0]),
            cp.multiply(signs, entries)[signs != 0] >= 0,
            signs @ entries == 1,
            *taking(self.model, planned_pairs(self.model, search.best)),
        ]
        return True

    def report(self, answer: Answer) -> Report:
        count = int(np.count_nonzero(answer.weights))
        verdict = "No reward has fewer" if self.is_exact else "A reward with fewer may exist"
        notes = [f"Non-zero weights: {count}, by {self.method}. {verdict}."]
        return Report(
            value=-count,
            details={
                "nonzeros": count,
                "exact": self.is_exact,
                "method": self.method,
            },
            notes=notes,
            is_local=not self.is_exact,
        )

    def _run(self, search: SupportSearch) -> tuple[bool, str]:
        """Search; say whether what is found, be it nothing, is proven, and by what."""
        loop, n_weights = self.loop, self.model.features.n_features
        if not len(self.model.rivals):
            return True, "reweighted L1"
        with suppress(SolverError):
            search.attempt(np.ones(n_weights, dtype=bool))
        if search.best is None:
            if search.is_hopeless(np.ones(n_weights, dtype=bool)):
                return True, "reweighted L1"
        else:
            search.try_fewest()
            if search.count <= search.fewest_possible:
                return True, "direct search"
            search.reweight()
            search.prune()
        if search.count <= search.fewest_possible:
            return True, "reweighted L1"
        n_entries = n_weights * len(self.model.rivals)
        is_small = n_weights <= _MOST_WEIGHTS_BY_DEFAULT and n_entries <= _MOST_ENTRIES_BY_DEFAULT
        is_wanted = is_small if self.exact is None else self.exact
        if is_wanted and loop.takes_integers and search.relaxation.is_lp():
            with suppress(SolverError):
                return search.prove(None if self.exact else _SECONDS_BY_DEFAULT), "mixed-integer LP"
        loop.check_clock()
        return False, "reweighted L1"
