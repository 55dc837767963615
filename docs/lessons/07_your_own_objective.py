# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 7. Write your own objective
#
# How can you use what you already believe about a reward?
#
# Every objective stands for a belief. The L1 penalty of lesson 2 believes that few states matter.
# The pictures show a case where that is false: the true reward is a smooth hill, and `MarginL1()`
# finds a reward that explains the expert but misses the slopes. In this lesson you will state a
# better belief.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import irl_cvx as irl
from irl_cvx import plot
from irl_cvx.methods import Method
from irl_cvx.objectives import L1, Bounded, ExpertOptimal, Margin, MarginL1
from irl_cvx.plugin import Report
from irl_cvx.testing import check_objective

mdp = irl.worlds.gridworld(7).mdp
row, column = np.divmod(np.arange(49), 7)
hill = np.exp(-((row - 2.2) ** 2 + (column - 4.1) ** 2) / 12)
model = irl.Model(mdp, mdp.plan(hill).policy)
sparse = model.solve(MarginL1())

figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
plot.reward_map(hill, mdp.grid, expert=model.expert.policy, ax=axes[0]).set_title("the truth")
sparse.plot(ax=axes[1]).set_title(sparse.objective)
plt.show()

# %% [markdown]
# ## A term is a function of the model
#
# We believe that neighbouring states have similar rewards. Let us write $s \to s'$ when one step
# can lead from $s$ to $s'$, and measure how rough a reward is by
#
# $$\text{roughness}(R) = \sum_{s \to s'} (R(s) - R(s'))^2.$$
#
# A *term* is a piece of a problem: a value, some constraints, or both. To make one, write a
# function of the model and put `@irl.term` above it. The function builds a cvxpy expression from
# what the model offers, such as `model.reward`, `model.margins` and `model.values`. `model.solve`
# maximises, so we subtract the roughness from the margins.


# %%
@irl.term
def roughness(model):
    """The squared change of the reward between states that are one step apart."""
    here, there = model.mdp.to_array().any(axis=1).nonzero()
    return cp.sum_squares(model.reward[here] - model.reward[there])


objective = Margin() - roughness()
model.explain(objective, [Bounded(1)])

# %% [markdown]
# Our reward also explains the expert, and it has the shape of the hill. It lies lower, but lesson 1
# showed that a constant changes nothing. Its correlation with the truth is over 0.8, while that of
# the sparse reward is under 0.5. The data are the same, so the belief made the difference.

# %%
smooth = model.solve(objective, [Bounded(1)])
assert smooth.certificate.expert_is_optimal
assert sparse.certificate.expert_is_optimal
assert np.corrcoef(smooth.reward, hill)[0, 1] > 0.8
assert np.corrcoef(sparse.reward, hill)[0, 1] < 0.5

smooth.plot().set_title(smooth.objective)
plt.show()

# %% [markdown]
# A term belongs to no particular model, so you can use it on another. You can also compare it with
# a number, which makes it a constraint.

# %%
small = irl.worlds.gridworld(3)
other = irl.Model(small.mdp, small.expert)
bounded = other.solve(Margin(), [Bounded(1), roughness() <= 2])
assert bounded.value < other.solve(Margin(), [Bounded(1)]).value

# %% [markdown]
# ## A method works in rounds
#
# What if your belief is not convex? Suppose that you want as few weights as possible to differ from
# 0. (Here each state has its own weight, which is its reward.) Counting is not convex, and the L1
# norm is a rough stand-in, because it charges more for a large weight than for a small one.
#
# Candès, Wakin and Boyd (2008) solve several times instead. Each time, they divide a weight's price
# by its size in the last answer, $u$, so that every large weight costs about the same:
#
# $$\sum_i \frac{|w_i|}{|u_i| + 0.3}.$$
#
# One convex problem, solved and checked, is a *round*. A value or a constraint that is reached in
# rounds is a *method*. To write one, subclass `Method` and fill in these hooks.
#
# | hook | when it is called | what it does |
# |---|---|---|
# | `start` | before the first round | It sets up what the method will remember. |
# | `build` | in each round | It gives this round's expression. |
# | `refine` | after each round | It learns from the answer, and says whether to go round again. |
# | `report` | after the last round | It adds to the result. |
#
# Each solve runs its own copy of the method, so the method can keep what it learns in attributes. A
# term then returns the method where it would have returned an expression. The picture shows that
# the later rounds leave fewer weights than the first, which is the plain L1 norm.


# %%
class Reweighting(Method):
    def __init__(self, weights, rounds):
        self.weights, self.rounds = weights, rounds

    def start(self):
        self.prices = np.ones(self.weights.size)

    def build(self):
        return self.prices @ cp.abs(self.weights)

    def refine(self, answer):
        self.prices = 1 / (np.abs(answer.weights) + 0.3)
        self.loop.record(non_zero=np.sum(np.abs(answer.weights) > 1e-5))  # for result.history
        return len(self.loop.history) < self.rounds

    def report(self, answer):
        return Report(is_local=True)  # counting is not convex, so claim no global optimum


@irl.term
def reweighted(model, rounds=4):
    """An L1 norm whose prices fall where the last answer was large."""
    return Reweighting(model.weights, rounds)


result = model.solve(Margin() - reweighted(), [Bounded(1)])
non_zero = [record["non_zero"] for record in result.history]
assert non_zero[0] == np.sum(np.abs(model.solve(Margin() - L1(), [Bounded(1)]).weights) > 1e-5)
assert non_zero[-1] < non_zero[0]
plot.convergence({"weights that are not zero": non_zero})
plt.show()

# %% [markdown]
# ## Check it, and publish it
#
# How do you know that a term is sound? `check_objective` tries it on small problems. It checks that
# the term is convex or concave, that it keeps nothing from one solve to the next, that it can be
# saved and combined with others, and that solvers agree on it. It is silent about a sound term. The
# term `spread` subtracts one convex function from another, so it gets a complaint.


# %%
@irl.term
def spread(model):
    return cp.max(model.reward) - cp.norm2(model.reward)


check_objective(roughness())

complaint = ""
try:
    check_objective(spread())
except AssertionError as error:
    complaint = str(error)
assert "curvature" in complaint
print(complaint)

# %% [markdown]
# To publish a term, put it in a package, and name it in that package's `pyproject.toml`:
#
# ```toml
# [project.entry-points."irl_cvx.objectives"]
# my-objective = "my_package:my_objective"
# ```
#
# The name then works in `model.solve` and on the command line. [Writing an
# objective](../writing-objectives.md) lists the built-in methods that your terms can use, and has a
# whole package to copy.

# %% [markdown]
# ## Sources
#
# - Emmanuel Candès, Michael Wakin and Stephen Boyd (2008), *Enhancing sparsity by reweighted L1
#   minimization*, Journal of Fourier Analysis and Applications 14(5).

# %% [markdown]
# ## Exercises


# %%
def check_capped_margin(answer):
    # Pull hard towards the opposite of the truth. Only a constraint keeps the expert optimal then.
    pulled = model.solve(answer(cap=0.05) - 100 * cp.sum_squares(model.reward + hill))
    assert model.margins_for(pulled.weights).min() > -1e-5, "Bring ExpertOptimal() with the term."
    for cap in (0.05, 0.5):
        result = model.solve(answer(cap=cap) - 0.1 * L1(), [Bounded(1)])
        margins = model.margins_for(result.weights)
        expected = np.minimum(margins, cap).sum() - 0.1 * np.abs(result.weights).sum()
        assert np.isclose(result.value, expected, atol=1e-4), "This is not the capped sum."
        assert margins.max() > cap + 1e-3, "A margin may pass the cap; it just earns no more."
    print("Right.")


def check_nearest_to(answer):
    rows = model.margin_matrix()
    for guess in (hill, hill + np.random.default_rng(0).normal(scale=0.3, size=49)):
        reward = cp.Variable(49)
        cp.Problem(cp.Minimize(cp.sum_squares(reward - guess)), [rows @ reward >= 0]).solve(
            "CLARABEL"
        )
        found = model.solve(answer(guess=guess)).reward
        assert (rows @ found).min() > -1e-5, "This reward does not explain the expert."
        assert np.allclose(found, reward.value, atol=1e-3), "Another reward is nearer."
    print("Right.")


# %% [markdown]
# **1.** In a sum of margins, a few large ones can make up for many ties. Write a term that counts
# each of `model.margins` only up to a cap. It must also keep the expert optimal, so return both a
# value and a list of constraints: `expression, [ExpertOptimal()]`.


# %%
@irl.term
def capped_margin(model, cap):
    raise NotImplementedError


# check_capped_margin(capped_margin)

# %% [markdown]
# **2.** You have a guess at the reward. Write an objective that corrects it as little as possible,
# in Euclidean distance, so that it explains the expert. Remember that `solve` maximises.


# %%
@irl.term
def nearest_to(model, guess):
    raise NotImplementedError


# check_nearest_to(nearest_to)

# %% [markdown]
# ## Solutions


# %%
@irl.term
def solved_capped_margin(model, cap):
    return cp.sum(cp.minimum(model.margins, cap)), [ExpertOptimal()]


@irl.term
def solved_nearest_to(model, guess):
    return -cp.sum_squares(model.reward - guess), [ExpertOptimal()]


check_capped_margin(solved_capped_margin)
check_nearest_to(solved_nearest_to)
