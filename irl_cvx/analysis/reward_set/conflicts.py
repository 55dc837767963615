"""Why no reward, or none but a degenerate one, is left."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import cvxpy as cp
import numpy as np

from irl_cvx.analysis.reward_set import solving
from irl_cvx.display.progress import progress_bar
from irl_cvx.errors import InfeasibleError, IRLError, RelaxationWarning, SolverError
from irl_cvx.mdp.arrays import Floats, Indices
from irl_cvx.methods.completions import UnseenChoice
from irl_cvx.methods.polytope import gap_rows
from irl_cvx.model import Model
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.expert_part import ExpertPart
from irl_cvx.modeling.part import Part
from irl_cvx.modeling.terms import Term
from irl_cvx.objectives import Bounded, ExpertOptimal
from irl_cvx.run import Run

Item = TypeVar("Item")

_USUAL_PROGRAMS = 100
_MILP_SECONDS = 20.0
_SOME_LEAD = 1e-3


class Choice(NamedTuple):
    """By label: in `state` the expert takes the actions `chosen`, so `rival` is no better."""

    state: Hashable
    chosen: tuple[Hashable, ...]
    rival: Hashable


@dataclass(frozen=True, repr=False, kw_only=True)
class Conflict:
    """What `find_conflict` returns. Print it.

    Attributes
    ----------
    kind : {"infeasible", "degenerate"}
        Whether no reward meets these decisions and constraints, or those that do leave the expert
        without a lead in at least one of the decisions.
    decisions : tuple of (state, chosen, rival)
        By label. Each says that `rival` is no better than the actions `chosen`, given how the
        expert goes on to act.
    constraints : dict of int to str
        The position and the text of each constraint involved.
    experts : tuple of int
        In a model of several parts, the position of the one behind each decision. Evidence that
        is no plain policy has None for `state`, and a description for `rival`.
    """

    kind: Literal["infeasible", "degenerate"]
    decisions: tuple[Choice, ...]
    constraints: dict[int, str]
    experts: tuple[int, ...] = ()

    def __repr__(self) -> str:
        lines = [f"  constraint {at}: {text}" for at, text in self.constraints.items()]
        names = [f"expert {at}" for at in self.experts] or ["the expert"] * len(self.decisions)
        lines += [
            f"  in state {state!r} {who} takes {' and '.join(map(repr, chosen))}, "
            f"so {rival!r} is no better"
            if chosen
            else f"  a margin of {who} is not negative: {rival}"
            for who, (state, chosen, rival) in zip(names, self.decisions, strict=True)
        ]
        if self.kind == "infeasible":
            return "\n".join(["No reward meets all of these:", *lines])
        if not self.decisions:
            reason = "No reward can tell the expert's actions from others."
        else:
            reason = "These hold together only with a tie:"
        return "\n".join([f"Only degenerate rewards are left. {reason}", *lines])


def conflict_in(
    model: Model, terms: Sequence[Term], solver: str | None, progress: bool | None
) -> Conflict | None:
    """What `find_conflict` documents."""
    model.require_actions("find_conflict")
    remedy = "Try a smaller MDP of the same kind, or leave out constraints one at a time."
    solving.require_few_programs(model, _USUAL_PROGRAMS, "find_conflict", remedy)
    with progress_bar("Conflict", progress) as advance:
        search = _Search(model, terms, solver, advance)
        conflict = search.conflict()
        if conflict is not None or search.has_witness():
            return conflict
        search.tries_binaries = not model.is_complete
        with suppress(SolverError):
            conflict = search.conflict()
    if conflict is None:
        warnings.warn(
            "No conflict was found, but the set is not convex and no reward was found either, so "
            "there may be one. Give the expert's action in more states, or leave out MSet().",
            RelaxationWarning,
            stacklevel=4,
        )
    return conflict


class _Margins:
    """What any part requires not to be negative: its margins, its ties and their opposites."""

    def __init__(self, part: Part) -> None:
        self.part, self.n_rivals = part, len(part.rivals)
        self.ties = [side * cp.vec(tie, "C") for side in (1, -1) for tie in part.ties]
        self.is_rival = np.arange(self.n_rivals + sum(t.size for t in self.ties)) < self.n_rivals

    def gaps(self, rows: Indices) -> cp.Expression:
        margins, ties = rows[rows < self.n_rivals], rows[rows >= self.n_rivals] - self.n_rivals
        stated = [self.part.margins_at(margins)] if len(margins) else []
        return cp.hstack(stated + ([cp.hstack(self.ties)[ties]] if len(ties) else []))

    def named(self, row: int) -> Choice:
        if row < self.n_rivals:
            return Choice(None, (), self.part.describe(row))
        return Choice(None, (), f"tie {(row - self.n_rivals) % (np.sum(~self.is_rival) // 2)}")


class _Decisions:
    """The same for an expert's policy, where each row is a pair that has a name."""

    def __init__(self, part: ExpertPart) -> None:
        self.part, expert = part, part.expert
        self.pairs = np.flatnonzero(
            expert.observed[part.mdp.pair_state] & (expert.probabilities < 1)
        )
        self.is_rival = expert.counts[self.pairs] == 0
        self.dense = gap_rows(part, expert.policy)[0] if part.has_explicit_rows else None

    def gaps(self, rows: Indices) -> cp.Expression:
        pairs = self.pairs[rows]
        if self.dense is None:
            return -self.part.advantages[pairs]
        return self.dense[pairs] @ self.part.model.weights

    def named(self, row: int) -> Choice:
        mdp, pair = self.part.mdp, self.pairs[row]
        state, rival = mdp.pair_state[pair], mdp.pair_action[pair]
        taken = np.flatnonzero(self.part.expert.policy[state])
        chosen = tuple(mdp.action_labels[action] for action in taken if action != rival)
        return Choice(mdp.state_labels[state], chosen, mdp.action_labels[rival])


class _Search:
    """Constraints go by their positions, and decisions by their places among all parts' rows."""

    def __init__(
        self,
        model: Model,
        terms: Sequence[Term],
        solver: str | None,
        advance: Callable[[str], None],
    ) -> None:
        self.model, self.terms, self.solver, self.advance = model, terms, solver, advance
        self.tries_binaries = False
        self._binaries: dict[frozenset[int], list[Any]] = {}
        self.rows = [_Decisions(p) if type(p) is ExpertPart else _Margins(p) for p in model.parts]
        self.is_rival = np.concatenate([rows.is_rival for rows in self.rows])
        self.starts = np.cumsum([0, *(len(rows.is_rival) for rows in self.rows)])
        self.lead = cp.minimum(model.combined_margins(np.ones(len(model.rivals))), 1)

    def conflict(self) -> Conflict | None:
        everything = list(range(len(self.terms)))
        if self._is_empty(everything):
            blamed = _irreducible(everything, self._is_empty)
            if self._solve(0, blamed, []) is None:
                return self._named("infeasible", [], blamed)
            # Far fewer decisions force a tie than rule out all of M.
            hull = self._solve(self.lead, blamed, [ExpertOptimal()], convex=True)
            if hull is None or hull.value > solving.TOLERANCE:
                return self._named("infeasible", self._impossible(blamed, hull is None), blamed)
        elif self._has_no_lead(everything):
            blamed = _irreducible(everything, self._has_no_lead)
        else:
            return None
        return self._named("degenerate", self._tied(blamed), blamed)

    def has_witness(self) -> bool:
        """Whether a reward with a lead is found once nothing is relaxed."""
        with suppress(IRLError):
            given = [ExpertOptimal(), *self.terms]
            answer = Run(self.model, self.lead, given, solver=self.solver).run()
            return answer.value > solving.TOLERANCE
        return False

    def _solve(
        self,
        objective: Any,
        which: Sequence[int],
        more: Sequence[Any],
        *,
        convex: bool = False,
    ) -> Answer | None:
        """An upper bound under some of the constraints, or None with a proof that none exists."""
        self.advance("programs")
        model = self.model
        goal, given = objective + 0 * model.weights[0], [*more, *(self.terms[at] for at in which)]
        try:
            if self.tries_binaries:
                given += self._exact_unseen_values(which)
                return solving.solve_convex_part(model, goal, given, self.solver, _MILP_SECONDS)
            if not convex:
                with suppress(SolverError):
                    return solving.solve_outer(model, goal, given, self.solver)[0]
            return solving.solve_convex_part(model, goal, given, self.solver)
        except InfeasibleError:
            return None

    def _exact_unseen_values(self, which: Sequence[int]) -> list[Any]:
        """Binaries for the unseen states, if these constraints bound the reward."""
        key = frozenset(which)
        if key not in self._binaries:
            box = [self.terms[at] for at in which] or [Bounded()]  # a cone can be cut to any size
            r_max = solving.r_max_for_binaries(self.model, box, self.solver)
            exact = [] if r_max is None else [*box, *UnseenChoice(self.model, r_max).constraints]
            self._binaries[key] = exact
        return self._binaries[key]

    def _is_empty(self, which: Sequence[int]) -> bool:
        return self._solve(0, which, [ExpertOptimal()]) is None

    def _has_no_lead(self, which: Sequence[int]) -> bool:
        answer = self._solve(self.lead, which, [ExpertOptimal()])
        return answer is None or answer.value <= solving.TOLERANCE

    def _gaps(self, rows: Any) -> cp.Expression:
        rows = np.arange(len(self.is_rival))[rows]
        ordered, owner = np.sort(rows), self._owner(np.sort(rows))
        each = [
            self.rows[at].gaps(ordered[owner == at] - self.starts[at]) for at in np.unique(owner)
        ]
        return cp.hstack(each)[np.argsort(np.argsort(rows))]

    def _owner(self, rows: Any) -> Indices:
        return np.asarray(np.searchsorted(self.starts, rows, side="right") - 1)

    def _impossible(self, which: Sequence[int], is_convex: bool) -> list[int]:
        def clashes(rows: Sequence[int]) -> bool:
            stated = [self._gaps(rows) >= 0] if rows else []
            return self._solve(0, which, stated, convex=is_convex) is None

        rows = np.arange(len(self.is_rival))
        return _irreducible(self._ranked(rows, np.ones(len(rows)), which), clashes)

    def _tied(self, which: Sequence[int]) -> list[int]:
        rates = self._possible_leads(which)
        if not rates.any():
            return []

        def leaves_a_tie(rows: Sequence[int], *, convex: bool) -> bool:
            if not rates[rows].any():
                return False
            level = cp.Variable()
            stated = [self._gaps(rows) >= level * rates[rows], level <= 1]
            answer = self._solve(level, which, stated, convex=convex)
            return answer is None or answer.value <= 10 * solving.TOLERANCE

        rows = self._ranked(np.arange(len(rates)), rates, which)
        is_convex = leaves_a_tie(rows, convex=True)
        return _irreducible(rows, lambda some: leaves_a_tie(some, convex=is_convex))

    def _possible_leads(self, which: Sequence[int]) -> Floats:
        """The size of each rival's margin; 0 for a tie that is not the fault being sought."""
        model, rates = self.model, np.zeros(len(self.is_rival))
        if not len(model.rivals):
            return rates
        leads = cp.sum(cp.minimum(self._gaps(self.is_rival), _SOME_LEAD))
        free = self._solve(leads, [], [ExpertOptimal(), Bounded()], convex=True) if which else None
        if free is not None and free.value > 10 * solving.TOLERANCE:
            rates[self.is_rival] = free.evaluate(self._gaps(self.is_rival)) > _SOME_LEAD / 100
        elif model.is_complete:
            probes = np.random.default_rng(0).standard_normal((4, model.features.n_features))
            sizes = np.max([np.abs(model.margins_for(probe)) for probe in probes], axis=0)
            is_real = sizes > 1e-7 * model.scale_of(probes[0]) + 1e-12
            rates[self.is_rival] = is_real * sizes / (sizes.max() or 1.0)
        else:
            rates[self.is_rival] = ~model.rivals.twin
        return rates

    def _ranked(self, rows: Indices, rates: Floats, which: Sequence[int]) -> list[int]:
        """The rows that hold down the least margin come first, which saves most of the search."""
        level = cp.Variable()
        bound = self._gaps(rows) >= level * rates
        answer = self._solve(level, which, [bound, level <= 1], convex=True)
        duals = None if answer is None else answer.dual(bound)
        return list(rows if duals is None else rows[np.argsort(-duals, kind="stable")])

    def _named(
        self, kind: Literal["infeasible", "degenerate"], rows: Sequence[int], which: Sequence[int]
    ) -> Conflict:
        rows = sorted(rows)
        owners = self._owner(rows).tolist()
        places = zip(owners, rows, strict=True)
        return Conflict(
            kind=kind,
            decisions=tuple(self.rows[at].named(row - self.starts[at]) for at, row in places),
            constraints={at: str(self.terms[at]) for at in sorted(which)},
            experts=tuple(owners) if len(self.rows) > 1 else (),
        )


def _irreducible(items: list[Item], clashes: Callable[[list[Item]], bool]) -> list[Item]:
    """A part of clashing items from which none can be dropped, by Junker's QuickXplain."""

    def needed(held: list[Item], rest: list[Item], *, is_new: bool) -> list[Item]:
        if is_new and clashes(held):
            return []
        if len(rest) <= 1:
            return rest
        early, late = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        of_late = needed(held + early, late, is_new=True)
        return needed(held + of_late, early, is_new=bool(of_late)) + of_late

    return needed([], items, is_new=True)
