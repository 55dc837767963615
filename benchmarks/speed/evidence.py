"""Preferences against scikit-learn's logistic regression, and a horizon against its length."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, log_expit

import irl_cvx as irl
from benchmarks.speed.harness import arguments, measure, show
from irl_cvx.objectives import Likelihood


def preferences(n, k):
    from sklearn.linear_model import LogisticRegression

    random, n_states = np.random.default_rng(0), 2000
    mdp = irl.MDP([sp.eye_array(n_states, format="csr")], 0.9)
    features, pairs = random.normal(size=(n_states, k)), random.integers(n_states, size=(n, 2, 1))
    differences = features[pairs[:, 0, 0]] - features[pairs[:, 1, 0]]
    first_wins = random.random(n) < expit(differences @ random.normal(size=k) / np.sqrt(k))
    expert = irl.Expert.from_preferences(
        mdp, np.where(first_wins[:, None, None], pairs, pairs[:, ::-1])
    )
    regression = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-6)
    ours = measure("irl_cvx", lambda: irl.Model(mdp, expert, features).solve().weights, repeats=3)
    theirs = measure(
        "scikit-learn", lambda: regression.fit(differences, first_wins).coef_[0], repeats=3
    )
    signs = np.where(first_wins, 1, -1)
    show(
        f"{n:,} preferences, {k} features",
        ours,
        [theirs],
        lambda w: f"log-likelihood {log_expit(signs * (differences @ w)).sum():.4f}",
    )


def fit_with_horizon(side, horizon):
    random, mdp = np.random.default_rng(0), irl.worlds.gridworld(side).mdp
    features, truth = random.normal(size=(side**2, 20)), random.normal(size=20) / 10
    policy = irl.soft_plan(mdp, features @ truth, horizon=horizon).policy
    expert = irl.Expert.from_trajectories(mdp, mdp.simulate(policy, 500, horizon, seed=0))
    result = irl.Model(mdp, expert, features, horizon=horizon).solve(Likelihood())
    return (
        f"{len(result.history)} rounds, weights off by {np.abs(result.weights - truth).max():.3f}"
    )


def main() -> None:
    options = arguments(__doc__, ["preferences", "horizon"])
    if "preferences" in options.only:
        preferences(*((2000, 8) if options.quick else (100_000, 64)))
    if "horizon" in options.only:
        side, horizons = (8, (10, 5)) if options.quick else (100, (100, 50))
        long, short = (
            measure(f"horizon {T}", partial(fit_with_horizon, side, T)) for T in horizons
        )
        show(f"{side**2:,} states, 20 features; linear time gives a ratio of 2", long, [short], str)


if __name__ == "__main__":
    main()
