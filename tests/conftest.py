import gc
import os
from pathlib import Path

import pytest

import irl_cvx as irl

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # for the workers, which fill the cores already


def pytest_collection_finish():
    """cvxpy makes objects so fast that the collector would keep walking all that was imported."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not part of the project."""
    folder = Path(os.environ.get("IRL_CVX_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the bus and mouse data are absent: set IRL_CVX_DATA to their folder")
    return folder


@pytest.fixture
def klein():
    """A model of Klein's gridworld, with a free reward per state."""
    world = irl.worlds.klein_gridworld()
    return irl.Model(world.mdp, world.expert)


@pytest.fixture(params=["CLARABEL", "SCS", "HIGHS", "ECOS"])
def solver(request):
    if request.param not in irl.available_solvers():
        pytest.skip(f"{request.param} is not installed")
    return request.param
