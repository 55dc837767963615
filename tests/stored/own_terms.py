"""A user's terms, which the stored pickles name."""

import cvxpy as cp

import irl_cvx as irl


@irl.term
def smooth(model, order=1):
    return cp.norm(cp.diff(model.reward), order)


def lowest_first(model):
    return -model.reward[0]
