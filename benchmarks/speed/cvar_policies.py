"""CVaR over 2,000 draws with 64 features: policy generation against the occupancy LP by hand."""

from functools import partial

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import irl_cvx as irl
from benchmarks.speed import problems
from benchmarks.speed.harness import arguments, measure, show
from irl_cvx.objectives import CVaR

ALPHA, N_DRAWS = 0.95, 2000
# How far the draws lie from the true weights, as a share of the largest.
SPREADS = {"narrow": 0.1, "wide": 0.5}


def draws_for(world: irl.worlds.World, spread: float) -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal((N_DRAWS, len(world.weights)))
    return world.weights + spread * world.weights.max() * noise


def by_hand(world: irl.worlds.World, draws: np.ndarray, solver: str) -> np.ndarray | None:
    mdp = world.mdp
    leaves = sp.eye_array(mdp.n_states, format="csr")[mdp.pair_state]
    u, mu, s = cp.Variable(mdp.n_pairs, nonneg=True), cp.Variable(draws.shape[1]), cp.Variable()
    rows = [
        (leaves - mdp.discount * mdp.continuing).T @ u == mdp.start,
        mu == (leaves @ world.features.matrix).T @ u,
    ]
    value = s - cp.sum(cp.pos(s - draws @ mu)) / (len(draws) * (1 - ALPHA))
    cp.Problem(cp.Maximize(value), rows).solve(solver, canon_backend="COO")
    if u.value is None:
        return None
    visits = np.maximum(u.value, 1e-300).reshape(mdp.n_states, -1)
    return visits / visits.sum(axis=1, keepdims=True)


def ours(world: irl.worlds.World, draws: np.ndarray) -> np.ndarray:
    return irl.PolicyModel(world.mdp, world.features).solve(CVaR(draws, ALPHA)).policy


def judge(world: irl.worlds.World, draws: np.ndarray, policy: np.ndarray) -> str:
    returns = np.sort(draws @ world.mdp.feature_expectations(policy, world.features))
    return f"CVaR of the policy {returns[: round(N_DRAWS * (1 - ALPHA))].mean():.6f}"


def main() -> None:
    options = arguments(__doc__, list(SPREADS))
    world = problems.block_grid(16 if options.quick else 128)
    solvers = ["CLARABEL"] if options.quick else ["CLARABEL", "PIQP", "ECOS", "HIGHS"]
    for name in options.only:
        draws = draws_for(world, SPREADS[name])
        generated = measure("irl_cvx, solver=None", partial(ours, world, draws))
        whole = [
            measure(f"occupancy LP, {solver}", partial(by_hand, world, draws, solver), limit=60)
            for solver in solvers
        ]
        title = f"CVaR over {name} draws, {world.mdp.n_states:,} states"
        show(title, generated, whole, partial(judge, world, draws))


if __name__ == "__main__":
    main()
