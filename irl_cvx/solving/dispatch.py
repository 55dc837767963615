"""Running solvers on one problem until a claim passes its check.

This is the only module that calls `cvxpy.Problem.solve`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import cvxpy as cp
import numpy as np

from irl_cvx.errors import InfeasibleError, InputError, SolverError, UnboundedError
from irl_cvx.solving import choice, proofs
from irl_cvx.solving.backend import Backend, Structure
from irl_cvx.solving.compiled import VALUES_LOCK, CompiledProblem, Rescale
from irl_cvx.solving.templates import Templates

Checked = TypeVar("Checked")

# A solver that cannot be stopped is done with so many unknowns in about a second.
_MOST_UNKNOWNS_UNWATCHED, _MOST_DENSE_UNKNOWNS_UNWATCHED = 20_000, 1000


@dataclass(frozen=True)
class Attempt:
    """One call of a solver, with any side problems that it took to prove its claim.

    Attributes
    ----------
    solver, status : str
        Who ran, and what it claimed.
    flaw : str or None
        Why the claim was not accepted.
    compile_seconds, solve_seconds : float
    iterations : int or None
    """

    solver: str
    status: str
    flaw: str | None
    compile_seconds: float
    solve_seconds: float
    iterations: int | None


@dataclass(frozen=True, eq=False)
class Claim:
    """An optimum that a solver claims. The point is in the values of the problem's variables.

    Attributes
    ----------
    solver : str
    value : float
    rescale : Rescale
        The program's units, and the sizes that violations are relative to.
    is_never_attained : callable
        Says whether the optimum is only approached, which may take another LP.
    """

    solver: str
    value: float
    rescale: Rescale
    is_never_attained: Callable[[], bool]


@dataclass
class Runner:
    """A solver or the choice of one, a tolerance and a clock, for any number of problems."""

    tolerance: float
    backend: Backend | None = None
    time_limit: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    attempts: list[Attempt] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)
    progress: str = "No round had finished."
    templates: Templates | None = None

    @property
    def solver(self) -> str | None:
        return self.backend.name if self.backend else None

    @property
    def takes_integers(self) -> bool:
        probe = cp.Problem(cp.Minimize(cp.Variable(boolean=True)))
        return self.backend is None or choice.takes(self.backend, probe)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.began

    def check_clock(self) -> None:
        if self.time_limit is not None and self.elapsed >= self.time_limit:
            raise SolverError(
                f"The time limit of {self.time_limit:g} s ran out before there was a checked "
                f"answer from {self.solver or 'any solver'}. {self.progress} Raise time_limit, or "
                "try another solver."
            )

    def run(
        self,
        problem: cp.Problem,
        structure: Structure,
        check: Callable[[Claim], Checked | str],
        seconds: float | None = None,
    ) -> Checked:
        """What `check` makes of the first claim that passes it, and the check of the dual.

        `check` rejects a claim by returning the reason as a string. `InfeasibleError` and
        `UnboundedError` are raised only with a proof, mixed-integer programs aside.
        """
        deadline = min(self.time_limit or np.inf, self.elapsed + (seconds or np.inf))
        backends = [self.backend] if self.backend else choice.preference(problem, structure)
        is_dense = structure.fills_in or structure.has_dense_columns
        most = _MOST_DENSE_UNKNOWNS_UNWATCHED if is_dense else _MOST_UNKNOWNS_UNWATCHED
        if deadline < np.inf and structure.n_unknowns > most:
            backends.sort(key=lambda backend: backend.holds_interpreter)
        failures: dict[str, str] = {}
        for call, compiled in self._calls(problem, backends, structure, deadline):
            outcome: Checked | str = call.attempt(compiled, check)
            if not isinstance(outcome, str):
                return outcome
            failures.setdefault(call.backend.name, outcome)
        self.check_clock()
        others = [b.name for b in choice.preference(problem, structure) if b.name not in failures]
        reasons = " ".join(
            f"{name} gave no checked answer: {flaw}." for name, flaw in failures.items()
        )
        remedies = [f"another solver ({', '.join(others)})"] if others else []
        remedies += ["other solver_options"] if self.options else []
        raise SolverError(
            f"{reasons or 'No installed solver could be run on this problem.'} Try "
            f"{' or '.join([*remedies, 'a looser tolerance'])}."
        )

    def _calls(
        self, problem: cp.Problem, backends: list[Backend], structure: Structure, deadline: float
    ) -> Iterator[tuple[_Call, CompiledProblem]]:
        """Every setting of every solver on the scaled program, and then on the one as given."""
        tries, was_scaled = choice.schedule(backends), False
        for is_scaled in (True, False):
            for n, (backend, attempt) in enumerate(tries if is_scaled or was_scaled else [], 1):
                if self.elapsed >= deadline:
                    return
                compiled = CompiledProblem(problem, is_scaled=is_scaled, templates=self.templates)
                is_last = all(other is not backend for other, _ in tries[n:])
                yield _Call(self, backend, attempt, structure, deadline, is_last), compiled
                was_scaled |= compiled.is_compiled and compiled.rescale.is_applied


@dataclass
class _Call:
    """One solver on one of its settings."""

    runner: Runner
    backend: Backend
    setting: int
    structure: Structure
    deadline: float
    is_last_setting: bool

    def attempt(self, problem: CompiledProblem, check: Callable[[Claim], Any]) -> Any:
        """What `check` makes of the solver's answer, or else what was wrong."""
        name, rescale, began = self.backend.name, problem.rescale, time.perf_counter()
        with VALUES_LOCK, np.errstate(all="ignore"):
            outcome: Any = self._solve(problem)
            seconds = time.perf_counter() - began - problem.compile_seconds
            status = "error" if outcome else str(problem.status)
            if status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
                fades = partial(self._is_never_attained, rescale)
                outcome = check(Claim(name, problem.solution.opt_val, rescale, fades))
                if not isinstance(outcome, str):
                    outcome = self._doubt_optimum(rescale, status) or outcome
            elif status == cp.USER_LIMIT:
                outcome = "it stopped at a time or iteration limit"
            elif not outcome:
                claim = status.removesuffix("_inaccurate").replace("_", " ")
                outcome = f"it called the problem {claim}, but gave no proof"
        flaw, verdict = outcome if isinstance(outcome, str) else None, None
        # Some solvers cannot tell that a problem has no answer, and just fail on it.
        is_in_doubt = status in cp.settings.INF_OR_UNB or self.is_last_setting
        if flaw and problem.is_compiled and is_in_doubt:
            began = time.perf_counter()
            verdict = self._verdict(problem, status)
            seconds += time.perf_counter() - began
        flaw = None if verdict and verdict in status else flaw
        iterations = getattr(problem.solver_stats, "num_iters", None)
        self.runner.attempts.append(
            Attempt(name, status, flaw, problem.compile_seconds, seconds, iterations)
        )
        if verdict:
            error = InfeasibleError if verdict == cp.INFEASIBLE else UnboundedError
            raise error(f"The problem is {verdict}.")
        return outcome

    def _solve(self, problem: CompiledProblem) -> str | None:
        """Run the solver, and say why if it failed."""
        runner, backend = self.runner, self.backend
        for variable in problem.variables():
            variable.save_value(None)  # cvxpy compiles with old values, and chokes on a NaN
        left = max(self.deadline - runner.elapsed, 1e-3) if self.deadline < np.inf else None
        problem.deadline = runner.began + self.deadline
        try:
            options = backend.options(
                self.setting, runner.tolerance, left, self.structure, runner.options
            )
            problem.solve(
                **{"solver": backend.solver, "canon_backend": "COO", "warm_start": False} | options
            )
        except (InputError, MemoryError):
            raise
        except cp.error.ParameterError as error:
            raise InputError(str(error)) from error
        except Exception as error:  # a third party's solver may raise anything
            is_refusal = isinstance(error, cp.SolverError) and not problem.is_compiled
            if is_refusal and runner.backend and not choice.takes(backend, problem):
                raise SolverError(
                    f"{backend.name} cannot take this problem, whose class is "
                    f"{choice.problem_class(problem)}. Use one that can: "
                    f"{', '.join(choice.solvers_for(problem)) or 'none is installed'}."
                ) from error
            if "NaN" in str(error):
                raise InputError("A term or constraint holds NaN or infinity.") from error
            given = [*runner.options, *runner.options.get(backend.nest or "", ())]
            if problem.raw is None and any(key in str(error) for key in given):
                raise InputError(f"{backend.name} rejects its solver_options: {error}") from error
            return f"it failed ({str(error).split('. ')[0].rstrip('.')})"
        finally:
            interrupted = backend.was_interrupted
            if problem.raw is not None and interrupted and interrupted(problem.raw):
                raise KeyboardInterrupt
        return None

    def _doubt_optimum(self, rescale: Rescale, status: str) -> str | None:
        if rescale.program.is_integer.any():  # branch and bound leaves no dual to check
            return None if status == cp.OPTIMAL else "it stopped short of its tolerance"
        if rescale.x is None or rescale.z is None:
            return "it gave no dual solution to prove it optimal"
        floor = min(1.0, 1 / rescale.units.objective)
        error = rescale.program.optimality_error(rescale.x, rescale.z, floor)
        if error <= self.runner.tolerance:
            return None
        return f"its dual solution leaves a relative error of {error:.2g}, so it may not be optimal"

    def _verdict(self, problem: CompiledProblem, status: str) -> str | None:
        program, ray = problem.rescale.program, problem.rescale.z
        if not program.is_integer.any():
            with np.errstate(all="ignore"):
                if status.startswith(cp.INFEASIBLE) and proofs.is_infeasible(program, ray):
                    return str(cp.INFEASIBLE)
                return proofs.verdict(program, self._side, self.runner.tolerance)
        if status == cp.settings.INFEASIBLE_OR_UNBOUNDED:  # a feasible point tells which
            search = cp.Problem(cp.Minimize(0), problem.constraints)
            compiled = CompiledProblem(search, is_scaled=True)
            with VALUES_LOCK:
                status = self._solve(compiled) or compiled.status
            return {cp.OPTIMAL: cp.UNBOUNDED, cp.INFEASIBLE: cp.INFEASIBLE}.get(status)
        return status if status in (cp.INFEASIBLE, cp.UNBOUNDED) else None

    def _is_never_attained(self, rescale: Rescale) -> bool:
        assert rescale.x is not None
        return proofs.is_never_attained(rescale.program, rescale.x, self._side)

    def _side(self, side: cp.Problem) -> tuple[dict[int, Any], dict[int, Any]] | None:
        if self.runner.elapsed >= self.deadline:
            return None
        problem = CompiledProblem(side, is_scaled=False)
        with VALUES_LOCK:
            if self._solve(problem) or problem.status not in cp.settings.SOLUTION_PRESENT:
                return None
        return problem.solution.primal_vars, problem.solution.dual_vars
