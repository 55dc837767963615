"""Running solvers on one problem until a claim passes its check.

No solver is ever left running. A short call runs in the calling thread, and is waited for. A long
one runs in a worker process, which is killed at the time limit or on Ctrl-C.
"""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import cvxpy as cp
import numpy as np

from irl_cvx import clock
from irl_cvx.errors import InfeasibleError, InputError, IRLError, SolverError, UnboundedError
from irl_cvx.solving import choice, proofs, workers
from irl_cvx.solving.backend import FEW_UNKNOWNS, Backend, Structure
from irl_cvx.solving.compiled import VALUES_LOCK, Compiled, packed, solved
from irl_cvx.solving.cones import Units, Vector

Checked = TypeVar("Checked")

_FOR_CVXPY = ("verbose", "solver_verbose", "warm_start", "canon_backend", "ignore_dpp")
_OPTIMAL = (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
# Some solvers swap the process's handler of Ctrl-C while they run. Two at once would lose it.
_HANDLER_LOCK = threading.Lock()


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
    unit : float
        The objective's natural size.
    sizes : mapping
        By a constraint's id, what its violation is relative to.
    unit_of : callable
        Gives the natural size of each of a variable's entries.
    is_never_attained : callable
        Says whether the optimum is only approached, which may take another LP.
    """

    solver: str
    value: float
    unit: float
    sizes: Mapping[int, float]
    unit_of: Callable[[cp.Variable], Vector | float]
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
    is_slow: bool = False  # once a short call has proved long, later ones go straight to a worker
    # Is given each program that a solver answered, that attempt, and the `scale` of `run`.
    listener: Callable[[Compiled, Attempt, float], None] | None = None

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

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Hold a block to the time limit, and give its errors the `attempts`.

        Methods try something else when a side problem fails, so what they conclude after the time
        has run out is no verdict.
        """
        try:
            try:
                with clock.watching(self.check_clock):
                    yield
            except IRLError:
                self.check_clock()
                raise
        except IRLError as error:
            error.attempts = tuple(self.attempts)
            raise

    @np.errstate(all="ignore")
    def run(
        self,
        problem: cp.Problem,
        structure: Structure,
        check: Callable[[Claim], Checked | str],
        seconds: float | None = None,
        scale: float = 1.0,
    ) -> Checked:
        """What `check` makes of the first claim that passes it, and the check of the dual.

        `check` rejects a claim by returning the reason as a string. `InfeasibleError` and
        `UnboundedError` are raised only with a proof, mixed-integer programs aside. The
        problem's objective is the user's, divided by `scale`.
        """
        deadline = min(self.time_limit or np.inf, self.elapsed + (seconds or np.inf))
        backends = [self.backend] if self.backend else choice.preference(problem, structure)
        structure = replace(structure, n_unknowns=sum(each.size for each in problem.variables()))
        was_scaled, failures = False, dict[str, str]()
        for backend, setting, is_scaled in choice.schedule(backends):
            if self.elapsed >= deadline or not (is_scaled or was_scaled):
                continue
            call = partial(self._call, backend, setting, structure, deadline)
            judge = partial(self._judge, call, check, scale)
            compiled, attempt = call(problem, is_scaled)
            outcome: Checked | str = judge(compiled, attempt, setting + 1 == len(backend.attempts))
            is_rejected = isinstance(outcome, str) and attempt.status in _OPTIMAL
            # An answer far below its units drowns in the tolerance, but shows its size.
            if is_rejected and is_scaled and compiled and (finer := compiled.finer()):
                outcome = judge(*call(problem, True, finer), False)
            if not isinstance(outcome, str):
                return outcome
            failures.setdefault(backend.name, outcome)
            was_scaled |= compiled is not None and compiled.is_scaled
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

    def _judge(
        self,
        call: Callable[[cp.Problem, bool], tuple[Compiled | None, Attempt]],
        check: Callable[[Claim], Any],
        scale: float,
        compiled: Compiled | None,
        attempt: Attempt,
        is_last_setting: bool,
    ) -> Any:
        """What `check` makes of a solver's answer, or else what was wrong. Records the attempt."""

        def side(problem: cp.Problem) -> Any:
            found, tried = call(problem, problem.is_mixed_integer())  # the others come scaled
            return found.solution if found and not tried.flaw else None

        status, outcome, verdict = attempt.status, attempt.flaw, None
        if compiled is not None and status in _OPTIMAL:
            assert compiled.x is not None
            fades = partial(
                proofs.is_never_attained, compiled.program, compiled.x, compiled.z, side
            )
            scales = compiled.units.objective, compiled.sizes(), compiled.unit_of
            with VALUES_LOCK:
                compiled.assign()
                outcome = check(Claim(attempt.solver, compiled.solution.opt_val, *scales, fades))
            if not isinstance(outcome, str):
                outcome = _doubt_optimum(compiled, self.tolerance) or outcome
        elif status == cp.USER_LIMIT:
            outcome = "it stopped at a time or iteration limit"
        elif not outcome:
            claim = status.removesuffix("_inaccurate").replace("_", " ")
            outcome = f"it called the problem {claim}, but gave no proof"
        flaw, began = outcome if isinstance(outcome, str) else None, self.elapsed
        # Some solvers cannot tell that a problem has no answer, and just fail on it.
        if flaw and compiled and (status in cp.settings.INF_OR_UNB or is_last_setting):
            verdict = _verdict(compiled, status, side, self.tolerance)
        seconds = attempt.solve_seconds + self.elapsed - began
        flaw = None if verdict and verdict in status else flaw
        self.attempts.append(replace(attempt, flaw=flaw, solve_seconds=seconds))
        if verdict:
            error = InfeasibleError if verdict == cp.INFEASIBLE else UnboundedError
            raise error(f"The problem is {verdict}.")
        if self.listener and compiled and status in _OPTIMAL:
            self.listener(compiled, self.attempts[-1], scale)
        return outcome

    def _call(
        self,
        backend: Backend,
        setting: int,
        structure: Structure,
        deadline: float,
        problem: cp.Problem,
        is_scaled: bool,
        finer: Units | None = None,
    ) -> tuple[Compiled | None, Attempt]:
        """Run one solver on one of its settings. The attempt has a flaw if it claimed nothing."""
        compiled = solution = flaw = iterations = None
        status = "error"
        began = ready = self.elapsed
        try:
            if began >= deadline:
                raise TimeoutError("it ran past the time limit")
            with VALUES_LOCK:
                compiled = Compiled(
                    problem, backend.solver, self.options, is_scaled=is_scaled, finer=finer
                )
            ready = self.elapsed
            solution = self._solution(compiled, backend, setting, structure, deadline)
            iterations = solution.attr["num_iters"]
            if solution.status not in (*cp.settings.SOLUTION_PRESENT, *cp.settings.INF_OR_UNB):
                raise cp.SolverError(f"it ended with the status {solution.status!r}")
            compiled.receive(solution)
            status = str(solution.status)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # a third party's solver may raise anything
            is_refusal = isinstance(error, cp.SolverError) and compiled is None
            if is_refusal and self.backend and not choice.takes(backend, problem):
                raise SolverError(
                    f"{backend.name} cannot take this problem, whose class is "
                    f"{choice.problem_class(problem)}. Use one that can: "
                    f"{', '.join(choice.solvers_for(problem)) or 'none is installed'}."
                ) from error
            if "NaN" in str(error):
                raise InputError("A term or constraint holds NaN or infinity.") from error
            given = [*self.options, *self.options.get(backend.nest or "", ())]
            if solution is None and any(key in str(error) for key in given):
                raise InputError(f"{backend.name} rejects its solver_options: {error}") from error
            flaw = f"it failed ({str(error).split('. ')[0].rstrip('.')})"
        seconds = ready - began, self.elapsed - ready
        return compiled, Attempt(backend.name, status, flaw, *seconds, iterations)

    def _solution(
        self,
        compiled: Compiled,
        backend: Backend,
        setting: int,
        structure: Structure,
        deadline: float,
    ) -> Any:
        """The solver's answer, from this process if the call is short, and else from a worker."""
        program, began = compiled.program, self.elapsed
        structure = replace(
            structure,
            n_rows=len(program.b),
            has_cones=not all(isinstance(row, cp.Zero | cp.NonNeg) for row in program.constraints),
            has_integers=bool(program.is_integer.any()),
        )
        own = {key: value for key, value in self.options.items() if key not in _FOR_CVXPY}
        verbose = self.options.get("solver_verbose", self.options.get("verbose", False))
        compiled.options = backend.options(setting, self.tolerance, None, structure, own)

        def job(end: float) -> Any:
            left = max(end - self.elapsed, 1e-3) if end < np.inf else None
            options = backend.options(setting, self.tolerance, left, structure, own)
            return partial(
                solved, compiled.solver, compiled.data, compiled.inverse, options, verbose
            )

        if not (workers.IS_INSIDE or self.is_slow or _looks_long(compiled, backend, structure)):
            end = min(deadline, began + clock.PATIENCE) if backend.time_limit else deadline
            solution = _here(job(end), backend)
            if solution.status == cp.OPTIMAL or end == deadline or self.elapsed < end:
                return solution
            self.is_slow = True
        sent = None if workers.IS_INSIDE else packed(job(deadline))
        if sent is None:
            return _here(job(deadline), backend)
        return workers.call(sent, deadline=self.began + deadline)


def _looks_long(compiled: Compiled, backend: Backend, structure: Structure) -> bool:
    # A solver that may miss Ctrl-C stays here only if it is done in a hundredth of the time.
    most = 0.01 if backend.misses_interrupts else 1.0
    return (
        compiled.program.bulk > most
        or (structure.fills_in and structure.n_unknowns > FEW_UNKNOWNS)
        or (structure.has_integers and not backend.time_limit)
    )


def _here(job: Callable[..., Any], backend: Backend) -> Any:
    try:
        with _HANDLER_LOCK if backend.was_interrupted else nullcontext():
            return job(backend.was_interrupted)
    except KeyboardInterrupt:
        main = threading.main_thread()
        if threading.current_thread() is not main:  # the solver took what was meant for that
            if sys.platform == "win32":
                signal.raise_signal(signal.SIGINT)
            else:
                signal.pthread_kill(main.ident or 0, signal.SIGINT)
        raise


def _doubt_optimum(compiled: Compiled, tolerance: float) -> str | None:
    if compiled.program.is_integer.any():  # branch and bound leaves no dual to check
        return (
            None if compiled.solution.status == cp.OPTIMAL else "it stopped short of its tolerance"
        )
    if compiled.x is None or compiled.z is None:
        return "it gave no dual solution to prove it optimal"
    floor = min(1.0, 1 / compiled.units.objective)
    error = compiled.program.optimality_error(compiled.x, compiled.z, floor)
    if error <= tolerance:
        return None
    return f"its dual solution leaves a relative error of {error:.2g}, so it may not be optimal"


def _verdict(compiled: Compiled, status: str, side: proofs.Run, tolerance: float) -> str | None:
    program = compiled.program
    if not program.is_integer.any():
        if status.startswith(cp.INFEASIBLE) and proofs.is_infeasible(program, compiled.z):
            return str(cp.INFEASIBLE)
        return proofs.verdict(program, side, tolerance)
    if status == cp.settings.INFEASIBLE_OR_UNBOUNDED:  # a feasible point tells which
        found = side(cp.Problem(cp.Minimize(0), compiled.problem.constraints))
        return {cp.OPTIMAL: cp.UNBOUNDED, cp.INFEASIBLE: cp.INFEASIBLE}.get(found and found.status)
    return status if status in (cp.INFEASIBLE, cp.UNBOUNDED) else None
