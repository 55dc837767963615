"""Solve, let each method look at the answer, and stop when none asks for more."""

from __future__ import annotations

import copy
import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import cvxpy as cp

from irl_cvx.errors import InfeasibleError, InputError, IRLError, SolverError, UnboundedError
from irl_cvx.mdp.arrays import require_number
from irl_cvx.modeling import dispatcher
from irl_cvx.modeling.answer import Answer
from irl_cvx.modeling.envelope import Envelope
from irl_cvx.modeling.needs import require
from irl_cvx.modeling.oracles import Computed, as_terms, subexpressions
from irl_cvx.modeling.program import Program
from irl_cvx.modeling.registry import get_objective
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.terms import (
    Bare,
    Comparison,
    Sum,
    Term,
    as_term,
    brief,
    flattened,
    operands,
    split,
)
from irl_cvx.solving import registry
from irl_cvx.solving.dispatch import Runner
from irl_cvx.tolerances import TOLERANCE

Kind = TypeVar("Kind")

_MOST_ROUNDS = 100_000
_HOOKS = {"start", "build", "refine", "recover", "report"}


class Loop:
    """A running solve, which a method has as ``self.loop``. It also goes by the name `Run`.

    `Model.solve` is ``loop.result(loop.run())``.

    Parameters
    ----------
    model : Model
    objective, constraints, solver, time_limit, tolerance, solver_options
        As for `Model.solve`.
    whole : bool
        Whether everything is stated in one program where it can be, as for `Model.problem`.
    lazy : bool, optional
        Whether expressions are stated by rows and tangents wherever those can serve. By default
        their size decides.
    relaxed : bool
        Whether the states where the expert was not seen stay relaxed, for an outer bound.
    dry : bool
        Whether side problems are listed in `skipped`, and answered by placeholders.

    Attributes
    ----------
    objective : Term
    constraints : tuple of Term
        The problem as it was posed.
    program : Program
        The round that is being built, or was built last.
    notes : list of str
        Says which objective was chosen, if none was given.
    history : list of dict
        A record per round so far.
    objective_scale : float
        The size of the objective, if a method knows it to be far from 1. Solvers' tolerances are
        partly absolute, so they get the objective divided by this.
    memory : dict
        A store shared with this solve's side problems. Key it by your method's class.
    runner : Runner
        Has the ``attempts`` of solvers so far, and the seconds ``elapsed``.
    """

    def __init__(
        self,
        model: Any,
        objective: Any = None,
        constraints: Any = (),
        *,
        solver: Any = None,
        time_limit: float | None = None,
        tolerance: float | None = None,
        solver_options: Mapping[str, Any] | None = None,
        whole: bool = False,
        lazy: bool | None = None,
        relaxed: bool = False,
        dry: bool = False,
    ) -> None:
        tolerance = TOLERANCE if tolerance is None else tolerance
        require_number("tolerance", tolerance, most=0.1, strict=True)
        if time_limit is not None:
            require_number("time_limit", time_limit, strict=True)
        if solver_options and solver is None:
            raise InputError("solver_options belong to one solver: name it with solver=.")
        backend = None if solver is None else registry.find(solver)
        self.runner = Runner(tolerance, backend, time_limit, solver_options or {})
        self.model, self.whole, self.lazy, self.relaxed = model, whole, lazy, relaxed
        self.dry, self.skipped, self.commits, self.gap = dry, list[Loop](), True, 0.0
        self.memory: dict[Hashable, Any] = {}
        self.solver_of: dict[int, str] = {}  # by `Answer.direction`, since a term may go back
        self.envelopes: dict[int, Envelope] = {}  # by the id of each constraint, and of its bound
        self._formulations: dict[Hashable, tuple[Term, tuple[Any, list[Any]]]] = {}
        self._listener: Callable[[Loop], None] = lambda loop: None
        self.notes, self.is_side, name = list[str](), False, ""
        if objective is None:
            name, parameters, reason = model.default()
            objective = get_objective(name, **parameters)
            self.notes.append(f"Chose {name}, because {reason}.")
        self.pose(objective, constraints)
        self._may_give_way = name == "strict-margin"

    def pose(self, objective: Any, constraints: Any) -> None:
        """Begin on a problem, and keep what was learned of its expressions."""
        self.objective = (
            get_objective(objective) if isinstance(objective, str) else as_term(objective)
        )
        self.constraints = tuple(as_term(item) for item in flattened(constraints))
        self.history: list[dict[str, Any]] = []
        self.objective_scale, self.is_plain, self._may_give_way = 1.0, False, False
        self._running: dict[Hashable, Any] = {}
        self.program: Program

    def side(self, objective: Any, constraints: Any = ()) -> Loop:
        """The loop of a side problem, with this one's solver, clock, memory and cuts."""
        side = copy.copy(self)
        side.pose(objective, constraints)
        side.is_side = True
        return side

    @property
    def solver(self) -> str | None:
        """The solver that the user named, if any."""
        return self.runner.solver

    @property
    def tolerance(self) -> float:
        """The tolerance of the check."""
        return self.runner.tolerance

    @property
    def takes_integers(self) -> bool:
        """Whether a mixed-integer LP can be solved."""
        return self.runner.takes_integers

    def tighten(self, tolerance: float) -> None:
        """Make the tolerance at most this, for the rest of the solve."""
        self.runner.tolerance = min(self.tolerance, tolerance)

    def record(self, **figures: Any) -> None:
        """Inside `Method.refine`: add to this round's record in the history."""
        self.history[-1].update(figures)

    def check_clock(self) -> None:
        """Raise `SolverError` if the time limit has passed. Call it during long work."""
        self.runner.check_clock()

    def on_round(self, listener: Callable[[Loop], None]) -> None:
        """Have a function called after each program, those of side problems included."""
        self._listener = listener

    # What the problem says, however it is spelt: T, 1 * T, T + 0 * L1() and `lambda model: T` have
    # the same parts, and so have a bare constraint and a function that returns it.

    def formulation(self, term: Term) -> tuple[Any, list[Any]]:
        """What a term states, as its value or None, and its constraints.

        Only a method is asked twice, so a term's variables stay the same.
        """
        key = term.identity()
        if key in self._formulations:
            return self._formulations[key][1]
        if not term.takes_rounds and (hooks := _HOOKS & set(dir(type(term)))):
            raise InputError(
                f"{type(term).__name__} defines {', '.join(sorted(hooks))}, which only a Method is "
                "asked. A term has formulate(model) and conclude(model, answer)."
            )
        require(self.model, term.needs, str(term) if term.needs else "")
        value, constraints = split(term.formulate(self.model))
        value, constraints = as_terms(value), [as_terms(each) for each in constraints]
        if not term.takes_rounds:
            self._formulations[key] = term, (value, constraints)  # which keeps the key's ids alive
            if not isinstance(term, Sum):
                for each in operands(value, *constraints):
                    if getattr(each, "takes_rounds", False) and each.owner is None:
                        each.owner = term
        return value, constraints

    def parts(self, term: Term, weight: float = 1.0) -> Iterator[tuple[float, Term]]:
        """The plain expressions, constraints and methods behind a term, with their weights."""
        if term.takes_rounds or isinstance(term, Comparison):
            yield weight, term
        elif isinstance(term, Sum):
            for factor, part in term.parts:
                yield from self.parts(part, weight * factor) if factor else ()
        else:
            value, constraints = self.formulation(term)
            for item in (value, *constraints):
                if isinstance(item, Computed) and item.oracle.method is not None:
                    yield from self.parts(item.oracle.method, weight)
                elif isinstance(item, cp.Expression | cp.Constraint):
                    yield from [(weight, Bare(item))] if item.variables() else ()
                elif not isinstance(item, Report | str | float | int | None):
                    yield from self.parts(as_term(item), weight)

    @property
    def restrictions(self) -> tuple[Term, ...]:
        """The `constraints` one by one, whatever lists, functions or terms they came in."""
        return tuple(part for term in self.constraints for _, part in self.parts(term))

    def restrictions_without(self, term: Term) -> list[Term]:
        """The `restrictions` in which a term or a method does not appear."""

        def involves(part: Term) -> bool:
            sides = (part.left, part.right) if isinstance(part, Comparison) else ()
            inner = (each for side in sides for _, each in self.parts(side))
            return part.identity() == term.identity() or any(map(involves, inner))

        return [item for item in self.restrictions if not involves(item)]

    def is_only(self, term: Term) -> bool:
        """Whether a term is the whole problem, up to a positive factor and an added constant."""
        whole, own = (self._shares(each) for each in (self.objective, term))
        if self.restrictions or whole.keys() != own.keys():
            return False
        return all(math.isclose(whole[key], own[key]) for key in own)

    def _shares(self, term: Term) -> dict[Hashable, float]:
        """A term's parts, with weights whose sizes sum to 1."""
        parts, shares = list(self.parts(term)), defaultdict[Hashable, float](float)
        for weight, part in parts:
            shares[part.identity()] += weight / sum(abs(weight) for weight, _ in parts)
        return shares

    def uses(self, expression: cp.Expression) -> bool:
        """Whether an expression stands in what has been built of this round so far."""
        return any(e is expression for item in self.program.written for e in subexpressions(item))

    def expression(self, term: Term) -> cp.Expression:
        """Inside `Method.build`: a term's value. That term joins the problem."""
        return self.program.expression(term)

    def methods(self, kind: type[Kind]) -> list[Kind]:
        """The running methods of a class, in what has been built."""
        return [node.term for node in self.program.nodes.values() if isinstance(node.term, kind)]

    def running(self, term: Any) -> Any:
        """This loop's own copy of a method, started on first use; any other term as it is.

        An expression that a method states, such as ``model.log_likelihood``, gives that method.
        """
        term = term.oracle.method if isinstance(term, Computed) else term
        if not term.takes_rounds:
            return term
        if (key := term.identity()) not in self._running:
            own = self._running[key] = copy.copy(vars(term).get("term", term))
            own.loop, own.term = self, vars(term).get("term", term)
            own.start()
        return self._running[key]

    # Side problems

    def solve(
        self, objective: Any, constraints: Any = (), *, commit: bool = True, gap: float = 0.0
    ) -> Answer:
        """Run a side problem to its end, in a loop of its own on the same solver and clock.

        It takes and raises what `Model.solve` does. Without `commit`, whatever is not convex stays
        relaxed, so the value is a bound above the true one. Tangents may stop at a relative `gap`.
        """
        side = self.side(objective, constraints)
        side.commits, side.gap = self.commits and commit, gap
        if not self.dry:
            return side.run()
        self.skipped.append(side)
        return Answer.placeholder(side.build())

    def relaxation(self, objective: Any, constraints: Any = ()) -> cp.Problem:
        """A side problem's first round with all its rows, unsolved, as from `Model.problem`."""
        side = self.side(objective, constraints)
        side.whole = True
        return side.build().problem()

    def solve_plain(
        self,
        objective: cp.Expression,
        constraints: Sequence[cp.Constraint],
        *,
        time_limit: float | None = None,
    ) -> Answer:
        """Solve one program exactly as given, such as a variant of an `Answer`'s own."""
        side = self.side(objective, constraints)
        side.is_plain = True
        return side.solve_round(side.build(), time_limit)

    # The rounds

    def expand(self) -> Any:
        """Build the objective alone, into `program`, without checking its curvature."""
        self.program = Program(self)
        self.program.root = self.program.expand(self.objective)
        return self.program.root

    def build(self) -> Program:
        """State the current round's program."""
        self.program = Program(self)
        self.program.assemble(self.objective, self.constraints, define=not self.is_plain)
        return self.program

    def solve_round(self, program: Program, seconds: float | None = None) -> Answer:
        """Solve one round's program, in which whatever is not convex is still relaxed."""
        for method in self._methods_in_use:
            if (values := method.solution()) is not None:
                return Answer.computed(program, values, self.tolerance)
        try:
            return dispatcher.solve(
                program,
                self.runner,
                scale=self.objective_scale,
                seconds=seconds,
                gap=self.gap,
                on_cut=lambda: self._listener(self),
            )
        except UnboundedError:
            if not program.envelopes or self.whole or self.lazy is False:
                raise
        self.lazy = False  # boxes prove nothing, and the whole program does
        return self.solve_round(self.build(), seconds)

    def run(self) -> Answer:
        """Go round until no method asks for more, and give the last answer.

        A default objective that needs an exact fit may be replaced.
        """
        if self._may_give_way:
            return self.model.exact_or_closest(self)  # type: ignore[no-any-return]
        try:
            with self.runner.watching():
                return self._rounds()
        except InfeasibleError as error:
            for node in list(self.program.nodes.values()):
                if node.term.when_infeasible not in str(error):
                    error.args = (f"{error} {node.term.when_infeasible}",)
            raise

    def _rounds(self) -> Answer:
        for _ in range(_MOST_ROUNDS):
            began = time.perf_counter()
            program = self.build()
            try:
                answer = self.solve_round(program)
            except (InfeasibleError, UnboundedError, SolverError) as error:
                self.check_clock()
                if self._ask("recover", error):
                    continue
                raise
            self.solver_of[answer.direction] = answer.solver
            self.history.append(
                {"round": len(self.history) + 1, "objective": answer.value, "solver": answer.solver}
            )
            self.runner.progress = (
                f"It had reached {answer.value:.6g} in round {len(self.history):,} of "
                f"{brief(self.objective)}."
            )
            again = self._ask("refine", answer)
            self.record(seconds=time.perf_counter() - began)
            self._listener(self)
            if not again:
                return answer
        raise SolverError(f"{self.objective} still asked for more after {_MOST_ROUNDS:,} rounds.")

    def is_best(self, answer: Answer) -> bool:
        """Whether no choice that is not convex may have kept the answer from being the best."""
        committed = (node.term for node in self.program.nodes.values() if node.term.commits)
        return not any((t.conclude(self.model, answer) or Report()).is_local for t in committed)

    def result(self, answer: Answer, *, due: list[Warning] | None = None) -> Any:
        """Gather the reports and certify the answer. Warnings are given, or added to `due`."""
        result, doubts = self.model.result_of(self, answer)
        for warning in doubts:
            if due is None:
                warnings.warn(warning, stacklevel=3)
            else:
                due.append(warning)
        return result

    @property
    def _methods_in_use(self) -> list[Any]:
        return [node.term for node in self.program.nodes.values() if node.term.takes_rounds]

    def _ask(self, hook: str, about: Answer | IRLError) -> bool:
        """Ask every convex method, and then those that commit until one wants another round."""
        methods = self._methods_in_use
        replies = [getattr(method, hook)(about) for method in methods if not method.commits]
        committing = (method for method in methods if method.commits and self.commits)
        return any(replies) or any(getattr(method, hook)(about) for method in committing)
