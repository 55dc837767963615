"""A time limit reaches solvers that have none, and the work between their calls."""

import threading

import cvxpy as cp
import pytest
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL

import irl_cvx as irl
from irl_cvx.methods import Method
from irl_cvx.objectives import MarginL1
from irl_cvx.solving import compiled, dispatch
from irl_cvx.solving.backend import Structure


def test_a_solver_that_never_returns_is_given_up_on(klein, monkeypatch):
    released = threading.Event()

    class Stuck(CLARABEL):
        def name(self):
            return "STUCK"

        def solve_via_data(self, *arguments, **keywords):
            released.wait()

    monkeypatch.setattr(compiled, "_MOST_ENTRIES_UNWATCHED", 0)
    with pytest.raises(irl.SolverError, match=r"time limit.*No round had finished"):
        klein.solve(MarginL1(1), solver=Stuck(), time_limit=0.3)
    released.set()
    assert klein.solve(MarginL1(1.05)).value == pytest.approx(6.42826, abs=1e-5)


def test_planning_between_rounds_is_stopped_and_the_error_says_how_far_it_got(klein):
    class PlansForEver(Method):
        def refine(self, answer):
            while True:
                klein.mdp.plan(answer.reward)

    with pytest.raises(irl.SolverError, match=r"reached 6\.428.* in round 1 of MarginL1"):
        klein.solve(MarginL1(1.05), [PlansForEver()], time_limit=3)


def test_under_a_limit_a_large_program_goes_to_a_solver_that_can_be_stopped(klein, monkeypatch):
    monkeypatch.setattr(dispatch, "_MOST_UNKNOWNS_UNWATCHED", 0)
    assert klein.solve(MarginL1(1)).solver == "PIQP"
    assert klein.solve(MarginL1(1), time_limit=600).solver == "CLARABEL"


def test_a_dense_program_is_large_with_far_fewer_unknowns():
    structure = Structure(2000, False, has_graph=True, fills_in=True, has_dense_columns=False)
    runner = dispatch.Runner(1e-6, time_limit=600)
    with pytest.raises(irl.SolverError):
        runner.run(cp.Problem(cp.Minimize(cp.abs(cp.Variable()))), structure, lambda _: "refused")
    order = list(dict.fromkeys(attempt.solver for attempt in runner.attempts))
    assert order[-1] == "PIQP"
