import warnings
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import joblib
import numpy as np
import pytest

import irl_cvx as irl
from irl_cvx import analysis
from irl_cvx.objectives import Bounded, MarginL1


def test_threads_that_share_a_model_get_their_own_answers_and_leave_no_filter(klein):
    penalties = [0.2, 1.05, 3.0] * 8
    alone = [klein.solve(MarginL1(l1)).value for l1 in penalties[:3]]
    filters = list(warnings.filters)
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda l1: klein.solve(MarginL1(l1)).value, penalties))
    assert together == pytest.approx(alone * 8)
    assert warnings.filters == filters


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_every_backend_gives_the_bounds_of_one_process(backend):
    world = irl.worlds.gridworld(2)
    model = irl.Model(world.mdp, world.expert)
    for _ in range(3):
        cp.Variable()
    gap = cp.Variable(4, var_id=1)  # the number that a new process gives its first variable
    limits = [Bounded(1), lambda model: [model.weights + gap <= 0.5, gap >= 0]]
    expected = np.array(analysis.reward_bounds(model, limits))
    with joblib.parallel_config(backend):
        shared = analysis.reward_bounds(model, limits, n_jobs=2)
    assert np.array(shared) == pytest.approx(expected, abs=1e-6)
    assert expected[1].max() == pytest.approx(0.5)
