import os
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL

import irl_cvx as irl
from irl_cvx.objectives import L2, Bounded, Margin, MarginL1, MaxMargin
from irl_cvx.plugin import Backend
from irl_cvx.solving.backend import Structure
from irl_cvx.solving.records import HIGHS

KLEINS_OPTIMUM = 6.42826


class Renamed(CLARABEL):
    def name(self):
        return "RENAMED"


class Claiming(Renamed):
    """Gives this status on its first call, whatever it found."""

    def __init__(self, status):
        super().__init__()
        self.statuses = [status]

    def invert(self, solution, inverse_data):
        found = super().invert(solution, inverse_data)
        found.status = self.statuses.pop() if self.statuses else found.status
        return found


@pytest.mark.parametrize("given", [Renamed(), Backend(Renamed()), CLARABEL()])
def test_an_instance_or_a_record_can_be_the_solver(klein, given):
    result = klein.solve(MarginL1(1.05), solver=given)
    assert result.value == pytest.approx(KLEINS_OPTIMUM, abs=1e-5)
    assert result.solver == ("CLARABEL" if type(given) is CLARABEL else "RENAMED")


def test_a_solver_without_a_record_has_its_dual_checked(klein):
    sloppy = {"tol_gap_abs": 0.5, "tol_gap_rel": 0.5, "tol_feas": 0.5, "tol_ktratio": 0.5}
    with pytest.raises(irl.SolverError, match="dual solution"):
        klein.solve(
            np.arange(25) @ klein.reward, [Bounded(1)], solver=Renamed(), solver_options=sloppy
        )


@pytest.mark.parametrize("status", ["infeasible", "unbounded", "infeasible_or_unbounded"])
def test_a_false_verdict_is_not_passed_on(klein, status):
    with pytest.raises(irl.SolverError, match="no proof"):
        klein.solve(MarginL1(1.05), solver=Claiming(status))


@pytest.mark.parametrize("status", ["infeasible", "unbounded", "infeasible_or_unbounded"])
def test_the_verdict_is_the_proven_one_whatever_was_claimed(klein, status):
    w = klein.weights
    with pytest.raises(irl.UnboundedError):
        klein.solve(Margin() - 0.1 * L2(), solver=Claiming(status))
    with pytest.raises(irl.UnboundedError):
        klein.solve(w[0] - cp.exp(w[1]), [cp.exp(w[1]) <= 2], solver=Claiming(status))
    with pytest.raises(irl.InfeasibleError):  # though w[0] is a direction of endless gain
        klein.solve(w[0], [w[1] >= 1, w[1] <= 0], solver=Claiming(status))


@pytest.mark.parametrize("name", ["QOCO", "PIQP", "SCIPY", "OSQP"])
def test_solvers_that_give_no_ray_still_get_verdicts(name):
    if name not in irl.available_solvers():
        pytest.skip(f"{name} is not installed")
    world = irl.worlds.gridworld(3)
    model = irl.Model(world.mdp, world.expert)
    with pytest.raises(irl.UnboundedError):
        model.solve(Margin(), solver=name)
    with pytest.raises(irl.InfeasibleError):
        model.solve(Margin(), [Bounded(1), model.weights[0] >= 2], solver=name)


def test_a_mixed_integer_program_without_a_bound_is_unbounded(klein):
    count = cp.Variable(integer=True)
    with pytest.raises(irl.UnboundedError):
        klein.solve(klein.weights[0], [klein.weights[0] <= count], solver="HIGHS")


@pytest.mark.parametrize("name", ["HIGHS", "SCIPY"])
@pytest.mark.filterwarnings("ignore:Unrecognized options")
def test_an_integer_gap_is_closed_to_the_tolerance(name):
    world = irl.worlds.gridworld(2)
    model, rng = irl.Model(world.mdp, world.expert), np.random.default_rng(3)
    sizes, packs = rng.integers(30, 80, 11), np.array(list(np.ndindex(*[2] * 11)))
    worth, chosen = sizes + rng.random(11), cp.Variable(11, boolean=True)
    goal = worth @ chosen + 1e5 * model.weights[0] - cp.sum(model.weights[1:])
    result = model.solve(goal, [sizes @ chosen <= 277, Bounded(1)], solver=name)
    best = (packs @ worth)[packs @ sizes <= 277].max()
    assert result.value == pytest.approx(1e5 + 3 + best, rel=1e-7)


@pytest.mark.parametrize("nested", [False, True])
def test_a_users_highs_options_win_over_the_librarys(klein, nested):
    own = {"solver": "simplex", "primal_feasibility_tolerance": 1e-9, "time_limit": 50.0}
    given = {"highs_options": own} if nested else own
    assert HIGHS.options(2, 1e-6, 3.0, Structure(), given)["highs_options"].items() >= own.items()
    result = klein.solve(MarginL1(1.05), solver="HIGHS", solver_options=given, time_limit=60)
    assert result.value == pytest.approx(KLEINS_OPTIMUM, abs=1e-5)


PLUGIN = """
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL
from irl_cvx.plugin import Backend

class Mine(CLARABEL):
    def name(self):
        return "MINE"

record = Backend(Mine(), takes=("LP",), ranks={"sparse": 0})
"""
SCRIPT = """
import sys
import irl_cvx as irl

assert "my_solver" not in sys.modules
world = irl.worlds.gridworld(3)
model = irl.Model(world.mdp, world.expert)
print(irl.available_solvers()["MINE"], model.solve("margin-l1").solver)
print(model.solve("margin-l1", solver="highs").solver)
try:
    model.solve(solver="broken")
except irl.InputError as error:
    print(error)
"""


@pytest.mark.slow
def test_a_plugin_registers_a_solver_and_a_broken_one_breaks_nothing_else(tmp_path):
    (tmp_path / "my_solver.py").write_text(PLUGIN)
    metadata = tmp_path / "my_solver-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-solver\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[irl_cvx.solvers]\nmine = my_solver:record\nbroken = absent:record\nhighs = os:sep\n"
    )
    path = os.pathsep.join([str(tmp_path), *sys.path])
    lines = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], env=os.environ | {"PYTHONPATH": path}, text=True
    ).splitlines()
    assert lines[:2] == ["('LP',) MINE", "HIGHS"]
    assert "No module named 'absent'" in lines[2]


@pytest.mark.parametrize("status", [cp.INFEASIBLE, cp.UNBOUNDED, cp.SOLVER_ERROR])
def test_feature_matching_has_an_answer_whatever_a_solver_claims(klein, status):
    expected = klein.solve(MaxMargin(epsilon=0.1), solver="CLARABEL").certificate.distance
    result = klein.solve(MaxMargin(epsilon=0.1), solver=Claiming(status))
    assert result.certificate.distance == pytest.approx(expected, abs=0.1)
    assert result.certificate.figures["converged"]


def test_rows_get_more_room_if_a_solver_fails_on_them():
    world = irl.worlds.block_gridworld(24, 8, seed=0)
    model = irl.Model(world.mdp, world.expert, world.features)
    solver = Claiming(cp.SOLVER_ERROR)
    solver.statuses *= 2  # on the scaled program, and on the one as given
    result = model.solve(MarginL1(1.05), solver=solver)
    assert result.attempts[0].flaw
    assert result.certificate.expert_is_optimal
    # Among so many ties, the least room is worth something.
    assert 1 < result.value / model.solve(MarginL1(1.05)).value < 1.01
