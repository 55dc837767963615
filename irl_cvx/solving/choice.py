"""Which solvers take a problem, and in which order to try them."""

from __future__ import annotations

import cvxpy as cp

from irl_cvx.solving import registry
from irl_cvx.solving.backend import (
    EXPONENTIAL,
    LP,
    MILP,
    OTHER_CONE,
    OTHER_INTEGER,
    QP,
    SOCP,
    Backend,
    Structure,
)
from irl_cvx.solving.internals import ProblemForm, resolve_and_build_chain


def _has_integers(problem: cp.Problem) -> bool:
    has_sets = any(isinstance(constraint, cp.FiniteSet) for constraint in problem.constraints)
    return has_sets or problem.is_mixed_integer()


def problem_class(problem: cp.Problem) -> str:
    """The narrowest class that holds a problem."""
    if _has_integers(problem):
        others = [each for each in problem.constraints if not isinstance(each, cp.FiniteSet)]
        return MILP if cp.Problem(problem.objective, others).is_lp() else OTHER_INTEGER
    if problem.is_lp() or problem.is_qp():
        return LP if problem.is_lp() else QP
    cones = set(ProblemForm(problem).cones())
    if cones - {cp.Zero, cp.NonNeg, cp.SOC, cp.ExpCone}:
        return OTHER_CONE
    return EXPONENTIAL if cp.ExpCone in cones else SOCP


def takes(backend: Backend, problem: cp.Problem) -> bool:
    if backend.takes is not None:
        return problem_class(problem) in backend.takes
    try:
        resolve_and_build_chain(problem, backend.solver, ignore_dpp=True)
    except cp.SolverError:
        return False
    return True


def solvers_for(problem: cp.Problem) -> list[str]:
    """The installed solvers that take a problem."""
    return [backend.name for backend in registry.backends() if takes(backend, problem)]


def preference(problem: cp.Problem, structure: Structure) -> list[Backend]:
    """The solvers to try when none is named, the likely fastest first."""
    is_dense = structure.fills_in or structure.has_dense_columns
    if _has_integers(problem):
        able = [backend for backend in registry.backends() if takes(backend, problem)]
        return sorted(able, key=lambda backend: backend.ranks.get("integer", float("inf")))
    if not problem.is_qp():
        shape = "sparse cones" if structure.has_graph and not is_dense else "cones"
    elif structure.has_graph:
        shape = "dense" if is_dense else "sparse"
    else:
        shape = "lp" if problem.is_lp() else "qp"
    ranked = [backend for backend in registry.backends() if shape in backend.ranks]
    return sorted(ranked, key=lambda backend: backend.ranks[shape])


def schedule(backends: list[Backend]) -> list[tuple[Backend, int, bool]]:
    """Each solver with each of its settings, on the scaled program and then on the one as given.

    All get their first setting before any gets its second, unless their records say otherwise.
    """

    def turn(backend: Backend, setting: int, is_scaled: bool) -> tuple[bool, bool, int]:
        goes_first = backend is backends[0] and backend.fails_fast
        return backend.fails_slowly, not is_scaled, 0 if goes_first else setting

    tries = [(b, n, s) for b in backends for n in range(len(b.attempts)) for s in (True, False)]
    return sorted(tries, key=lambda each: turn(*each))
