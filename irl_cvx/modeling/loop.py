"""Solve, let each term look at the answer and tighten itself, and stop when none does."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import cvxpy as cp

from irl_cvx.clock import watching
from irl_cvx.errors import InfeasibleError, SolverError, UnboundedError
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.dispatcher import Dispatcher
from irl_cvx.modeling.program import Node, Program
from irl_cvx.modeling.spelling import Formulations
from irl_cvx.modeling.terms import Bare, Piece, Term, as_term, brief, flattened, identity
from irl_cvx.modeling.unknowns import Unknowns

_MOST_ROUNDS = 100_000


class State(SimpleNamespace):
    """Scratch space for a term that runs its own rounds: set any attribute on it.

    Attributes
    ----------
    loop : Loop
        The running solve, for side problems, records and the tolerance.
    """

    loop: Loop


@dataclass
class Session:
    """What a loop shares with the loops of its side problems."""

    dispatcher: Dispatcher = field(default_factory=Dispatcher)
    on_round: Callable[[Loop], None] = lambda loop: None
    memory: dict[Hashable, Any] = field(default_factory=dict)
    formulations: Formulations = field(default_factory=Formulations)
    whole: bool = False
    relaxed: bool = False
    commits: bool = True
    # A list makes this a dry run: side problems are put on it instead of being solved.
    skipped: list[Loop] | None = None


class Loop:
    """A running solve, which a method has as ``self.loop``, and a term as ``state.loop``.

    Attributes
    ----------
    objective : Term
    constraints : tuple of Term
        The problem as it was posed.
    program : Program
        The round that is being built, or was built last.
    history : list of dict
        A record per round so far.
    objective_scale : float
        The size of the objective, if a term knows it to be far from 1. Solvers' tolerances are
        partly absolute, so they get the objective divided by this.
    """

    def __init__(self, model: Unknowns, objective: Any, constraints: Any, session: Session) -> None:
        self._model, self._session = model, session
        self.objective = as_term(objective)
        self.constraints = tuple(as_term(item) for item in flattened(constraints))
        self.history: list[dict[str, Any]] = []
        self.objective_scale = 1.0
        self._states: dict[Hashable, tuple[Term, State]] = {}
        self.program: Program

    @property
    def solver(self) -> str | None:
        """The solver that the user named, if any."""
        return self._session.dispatcher.solver

    @property
    def tolerance(self) -> float:
        """The tolerance of the check."""
        return self._session.dispatcher.tolerance

    @property
    def takes_integers(self) -> bool:
        """Whether a mixed-integer LP can be solved."""
        return self._session.dispatcher.takes_integers

    @property
    def whole(self) -> bool:
        """Whether terms should state all their rows at once, as for `Model.problem`."""
        return self._session.whole

    @property
    def relaxed(self) -> bool:
        """Whether the states where the expert was not seen stay relaxed, for an outer bound."""
        return self._session.relaxed

    @property
    def memory(self) -> dict[Hashable, Any]:
        """A store shared with this solve's side problems. Key it by your term's class."""
        return self._session.memory

    def tighten(self, tolerance: float) -> None:
        """Make the tolerance at most this, for the rest of the solve."""
        self._session.dispatcher.tolerance = min(self.tolerance, tolerance)

    @cached_property
    def restrictions(self) -> tuple[Term, ...]:
        """The `constraints` one by one, whatever lists, functions or terms they came in."""
        return tuple(part for term in self.constraints for _, part in self._parts(term))

    def restrictions_without(self, term: Term) -> list[Term]:
        """The `restrictions` in which a term, or a method's `term`, does not appear."""
        involves = self._session.formulations.involves
        return [item for item in self.restrictions if not involves(item, term, self._model)]

    def is_only(self, term: Term) -> bool:
        """Whether a term is the whole problem, up to a positive factor and an added constant."""
        whole, own = (self._shares(each) for each in (self.objective, term))
        if self.restrictions or whole.keys() != own.keys():
            return False
        return all(math.isclose(whole[key], own[key]) for key in own)

    def _shares(self, term: Term) -> dict[Hashable, float]:
        """A term's parts, with weights whose sizes sum to 1."""
        parts, shares = self._parts(term), defaultdict[Hashable, float](float)
        for weight, part in parts:
            shares[identity(part)] += weight / sum(abs(weight) for weight, _ in parts)
        return shares

    def formulation(self, term: Term) -> Piece:
        """What `Term.formulate` gives, which is asked once for a solve and its side problems."""
        return self._session.formulations.of(term, self._model)

    def _parts(self, term: Term) -> list[tuple[float, Term]]:
        return list(self._session.formulations.parts(term, self._model))

    def includes(self, term: Term) -> bool:
        """Whether an equal term has been built in this round so far."""
        return identity(term) in self.program.nodes

    def uses(self, variable: cp.Variable) -> bool:
        """Whether a variable stands in what has been built of this round so far."""
        return any(used is variable for used in self.program.variables_so_far())

    def expression(self, term: Term) -> cp.Expression:
        """Inside `Term.build`: another term's value. That term joins the problem."""
        expression = self.program.expand(term).expression
        return cp.Constant(0.0) if expression is None else expression

    def record(self, **figures: Any) -> None:
        """Inside `Term.refine`: add to this round's record in the history."""
        self.history[-1].update(figures)

    def check_clock(self) -> None:
        """Raise `SolverError` if the time limit has passed. Call it during long work."""
        self._session.dispatcher.check_clock()

    def solve(self, objective: Any, constraints: Any = (), *, commit: bool = True) -> Answer:
        """Run a side problem to its end, in a loop of its own on the same solver and clock.

        It takes and raises what `Model.solve` does. Without `commit`, whatever is not convex stays
        relaxed, so the value is a bound above the true one.
        """
        session = self._session if commit else replace(self._session, commits=False)
        side = Loop(self._model, objective, constraints, session)
        if self._session.skipped is None:
            return side.run()
        self._session.skipped.append(side)
        return Answer.placeholder(side.build())

    def relaxation(self, objective: Any, constraints: Any = ()) -> cp.Problem:
        """A side problem's first round with all its rows, unsolved, as from `Model.problem`."""
        session = replace(self._session, whole=True)
        return Loop(self._model, objective, constraints, session).build().problem()

    def solve_plain(
        self,
        objective: cp.Expression,
        constraints: Sequence[cp.Constraint],
        *,
        time_limit: float | None = None,
    ) -> Answer:
        """Solve one program exactly as given, such as a variant of an `Answer`'s own."""
        program = Program(self._model, lambda term: State(loop=self))
        program.assemble(Bare(objective), [Bare(item) for item in constraints], define=False)
        return self._session.dispatcher.solve(program, seconds=time_limit)

    def _state_of(self, term: Term) -> State:
        key = identity(term)
        if key not in self._states:
            state = State(loop=self)
            self._states[key] = term, state  # holding the term keeps the ids in its key alive
            term.start(self._model, state)
        return self._states[key][1]

    def build(self) -> Program:
        """State the current round's program."""
        self.program = Program(self._model, self._state_of)
        self.program.assemble(self.objective, self.constraints, define=True)
        return self.program

    def run(self) -> Answer:
        """Go round until no term asks for more, and give the last answer."""
        try:
            with watching(self.check_clock):
                return self._rounds()
        except InfeasibleError as error:
            for term, _ in self._states.values():
                if term.when_infeasible not in str(error):
                    error.args = (f"{error} {term.when_infeasible}",)
            raise

    def _rounds(self) -> Answer:
        for _ in range(_MOST_ROUNDS):
            began = time.perf_counter()
            program = self.build()
            try:
                answer = self._session.dispatcher.solve(program, scale=self.objective_scale)
            except (InfeasibleError, UnboundedError, SolverError) as error:
                self.check_clock()
                if self._ask("recover", error):
                    continue
                raise
            self.history.append(
                {"round": len(self.history) + 1, "objective": answer.value, "solver": answer.solver}
            )
            self._session.dispatcher.progress = (
                f"It had reached {answer.value:.6g} in round {len(self.history):,} of "
                f"{brief(self.objective)}."
            )
            again = self._ask("refine", answer)
            self.record(seconds=time.perf_counter() - began)
            self._session.on_round(self)
            if not again:
                return answer
        raise SolverError(f"{self.objective} still asked for more after {_MOST_ROUNDS:,} rounds.")

    def _ask(self, method: str, about: Any) -> bool:
        """Ask every convex term, and then those that commit until one wants another round."""

        def reply(node: Node) -> bool:
            return bool(getattr(node.term, method)(self._model, node.state, about))

        nodes = list(self.program.nodes.values())
        replies = [reply(node) for node in nodes if not node.term.commits]
        committing = (node for node in nodes if node.term.commits and self._session.commits)
        return any(replies) or any(map(reply, committing))
