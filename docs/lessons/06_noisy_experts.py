# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 6. Noisy experts
#
# What can we learn from an expert who does not always take the best action?
#
# We can learn a good deal, if it takes better actions more often. The expert below likes the goal,
# dislikes mud, and does not care about flowers. We watch 200 of its trajectories. The colours are
# its true reward, and the more often it took an action, the longer the arrow.

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import logsumexp

import irl_cvx as irl
from irl_cvx import analysis, plot
from irl_cvx.objectives import Bounded, Likelihood, Margin, MaxCausalEntropy

mdp = irl.worlds.gridworld(5).mdp
P = mdp.to_array()
places = {"goal": [4], "mud": [7, 12, 13], "flowers": [10, 16, 23]}
features = {name: np.isin(range(25), states).astype(float) for name, states in places.items()}
phi = np.column_stack(list(features.values()))
true_weights = np.array([1.0, -1.5, 0.0])

soft = irl.soft_plan(mdp, phi @ true_weights)
watched = irl.Expert.from_trajectories(mdp, mdp.simulate(soft.policy, 200, 30, seed=0))
model = irl.Model(mdp, watched, features)
plot.reward_map(phi @ true_weights, mdp.grid, expert=watched.policy)
plt.show()

# %% [markdown]
# This expert is *soft-optimal*. It takes action $a$ in state $s$ with a probability $\pi(a \mid s)$
# that grows exponentially with the Q-value. Its value is a smooth version of the maximum over
# actions, called the *log-sum-exp*:
#
# $$Q(s, a) = R(s) + \gamma \sum_{s'} P(s, a, s')\, V(s'),$$
#
# $$V(s) = \log \sum_a e^{Q(s, a)}, \qquad \pi(a \mid s) = e^{Q(s, a) - V(s)}.$$

# %%
assert np.allclose(soft.values, logsumexp(soft.q_values, axis=1))
assert np.allclose(soft.policy, np.exp(soft.q_values - soft.values[:, None]))

# %% [markdown]
# ## Why not use margins?
#
# An optimal expert who takes two actions in one state must find them equally good. This one has
# taken every action in some states, and only the zero reward makes all those tie. The library
# returns it with a warning.

# %%
assert (watched.policy > 0).all(axis=1).any()
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", irl.DegenerateRewardWarning)
    hard = model.solve(Margin(), [Bounded(1)])
assert np.allclose(hard.weights, 0)
assert np.allclose(analysis.reward_bounds(model, [Bounded(1)]), 0, atol=1e-6)
print(caught[0].message)

# %% [markdown]
# ## Maximum likelihood
#
# Instead, we ask which weights make the choices that we saw the most probable (Rust, 1987). If
# $N(s, a)$ counts how often $a$ was chosen in $s$, the logarithm of that probability is the
# *log-likelihood*:
#
# $$\sum_{s, a} N(s, a)\, \log\, \pi(a \mid s).$$
#
# It is not concave in general, so `Likelihood()` maximises it through a sequence of convex
# problems. As in any statistical fit, the weights get error bars. On the left, each 95% interval
# holds its true weight. On the right, the fitted probabilities are set against the frequencies that
# we saw.

# %%
fit = model.solve(Likelihood())
table = analysis.summary(model, fit)
assert np.all((table.lower < true_weights) & (true_weights < table.upper))
print(table)

counts = fit.expert_counts
figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
plot.weight_bars(fit.weights, names=features, lower=table.lower, upper=table.upper, ax=axes[0])
plot.choice_rates(watched.policy, fit.policy, counts=counts.sum(axis=1), ax=axes[1])
plt.show()

# %% [markdown]
# We have even recovered the *scale* of the reward, which was lost in lesson 1. The noise is the
# yardstick, because a larger reward makes a more decisive expert. Adding a constant still changes
# nothing.

# %%
decisive = irl.soft_plan(mdp, 3 * phi @ true_weights)
assert decisive.policy.max(axis=1).mean() > soft.policy.max(axis=1).mean() + 0.1
assert np.allclose(irl.soft_plan(mdp, phi @ true_weights + 5).policy, soft.policy)

# %% [markdown]
# ## Can it be one convex problem?
#
# It can, if we match feature expectations instead of choices. Lesson 5 maximised
# $w^\top \mu_E - \alpha^\top V$, where $V(s)$ had to be at least every $Q(s, a)$. Now let the
# weights be free, and ask that $V(s) \ge \log \sum_a e^{Q(s, a)}$, which is still a convex
# constraint.
#
# The dual of this problem seeks the most random policy that has the expert's feature expectations,
# so it is called *maximum causal entropy* (Ziebart, 2010). Given the exact $\mu_E$, it returns the
# true weights.

# %%
mu_expert = mdp.feature_expectations(soft.policy, features)
exact = irl.Model(mdp, irl.Expert.from_feature_expectations(mdp, mu_expert), features)
entropy = exact.solve(MaxCausalEntropy())
assert np.allclose(entropy.weights, true_weights, atol=1e-3)
assert np.allclose(mdp.feature_expectations(entropy.policy, features), mu_expert, atol=1e-3)
exact.explain(MaxCausalEntropy())

# %% [markdown]
# ## Sources
#
# - John Rust (1987), *Optimal replacement of GMC bus engines: an empirical model of Harold
#   Zurcher*, Econometrica 55(5).
# - Brian Ziebart (2010), *Modeling purposeful adaptive behavior with the principle of maximum
#   causal entropy*, PhD thesis, Carnegie Mellon University.

# %% [markdown]
# ## Exercises


# %%
def check_soft_policy(answer):
    for reward in np.random.default_rng(1).normal(size=(3, 25)):
        policy = answer(reward)
        assert np.allclose(policy.sum(axis=1), 1), "Each state's probabilities should sum to 1."
        expected = irl.soft_plan(mdp, reward).policy
        assert np.allclose(policy, expected, atol=1e-5), "Is V a log-sum-exp, and has it settled?"
    print("Right.")


def check_evidence_for(answer):
    for name in features:
        others = {other: column for other, column in features.items() if other != name}
        expected = 2 * (fit.value - irl.Model(mdp, watched, others).solve(Likelihood()).value)
        assert abs(answer(name) - expected) < 0.01, f"For {name} it is {expected:.2f}."
    print("Right.")


# %% [markdown]
# **1.** Write the soft planner. Start from $V = 0$, and update $Q$ and $V$ in turn 300 times.


# %%
def soft_policy(reward):
    """Probabilities [s, a]."""
    raise NotImplementedError


# check_soft_policy(soft_policy)

# %% [markdown]
# **2.** Does the expert care about flowers? Fit again under the constraint that one weight,
# `model.weight(name)`, is 0. Twice the fall in log-likelihood is the likelihood-ratio statistic,
# and above 3.84 it is significant at the 5% level.


# %%
def evidence_for(name):
    """The likelihood-ratio statistic of one feature."""
    raise NotImplementedError


# check_evidence_for(evidence_for)

# %% [markdown]
# ## Solutions
#
# There is evidence for the goal and the mud, and none for the flowers.


# %%
def solved_soft_policy(reward):
    values = np.zeros(25)
    for _ in range(300):
        q = reward[:, None] + mdp.discount * P @ values
        values = logsumexp(q, axis=1)
    return np.exp(q - values[:, None])


def solved_evidence_for(name):
    return 2 * (fit.value - model.solve(Likelihood(), [model.weight(name) == 0]).value)


check_soft_policy(solved_soft_policy)
check_evidence_for(solved_evidence_for)
assert [name for name in features if solved_evidence_for(name) > 3.84] == ["goal", "mud"]
