"""Record a log from Gymnasium: FrozenLake, by a policy that is optimal 80% of the time."""

import gymnasium
import numpy as np
import pandas as pd

import irl_cvx as irl


def record(n_episodes=4000, seed=0):
    env, random, rows = gymnasium.make("FrozenLake-v1"), np.random.default_rng(seed), []
    best = irl.worlds.from_gymnasium(env, 0.95).expert.actions
    env.reset(seed=seed)
    for _ in range(n_episodes):
        state, is_over = env.reset()[0], False
        while not is_over:
            action = best[state] if random.random() < 0.8 else random.integers(4)
            next_state, _, terminated, truncated, _ = env.step(action)
            rows.append((state, action, next_state, terminated, truncated))
            state, is_over = next_state, terminated or truncated
    return pd.DataFrame(rows, columns=["state", "action", "next_state", "terminated", "truncated"])


if __name__ == "__main__":
    record().to_csv("log.csv", index=False)
