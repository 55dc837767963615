"""Planning for an agent whose choices are noisy."""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from irl_cvx.errors import InputError, SolverError
from irl_cvx.mdp import bellman, sweeps
from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.planning import Plan
from irl_cvx.mdp.policies import Chain
from irl_cvx.mdp.process import MDP

_SETTLED = 1e-7  # the next step's error is the square of this
_ROUNDING = 1e-14
_LONGEST_EPISODE = 1e12
_MOST_STEPS = 5000
_SWEEPS = 10
_FAR = 0.1


def soft_plan(mdp: MDP, reward: ArrayLike, *, horizon: int | None = None) -> Plan:
    """Find the soft-optimal policy: ``V(s) = log sum_a exp Q(s, a)``, ``pi = exp(Q - V)``.

    It is how an optimal agent chooses when each action's reward carries independent Gumbel
    noise of scale 1. Newton's method takes about ten steps, whatever the discount.

    Parameters
    ----------
    mdp : MDP
    reward : array_like, shape (S,) or (S, A)
    horizon : int, optional
        The number of choices, after which nothing is paid. The policy is then (T, S, A).

    Returns
    -------
    Plan
        Its `actions` are the likeliest ones.

    Raises
    ------
    InputError
        If, at a discount of 1, the values are infinite.
    """
    if horizon is not None:
        return sweeps.plan(mdp, *mdp.payoffs(reward), horizon, soft=True)
    return soft_plan_from(mdp, reward, None)


def soft_plan_from(mdp: MDP, reward: ArrayLike, guess: Floats | None) -> Plan:
    """`soft_plan`, from a guess at the values that can only save time."""
    per_pair, terminal_values = mdp.payoffs(reward)
    blocks, active = Blocks(mdp.pair_state), ~mdp.is_terminal
    values = np.zeros(mdp.n_states)
    if mdp.discount == 1:  # from the hard values, every step rises and its policy ends
        values[active] = mdp.plan(reward).values[active]
    elif guess is not None:
        values[active] = guess[active]
    previous, settled = np.full(mdp.n_pairs, np.inf), _SETTLED
    chain, least, sweeps_left = None, np.inf, _SWEEPS
    for _ in range(_MOST_STEPS):
        q = bellman.q_values(mdp, per_pair, values)
        best = blocks.maximum(q)
        lag = q - blocks.repeat(best)
        bonus = np.log(np.add.reduceat(np.exp(lag), blocks.starts))
        log_policy = lag - blocks.repeat(bonus)
        residual = blocks.repeat(best + bonus - values[active])
        size = largest(residual)
        if largest(log_policy - previous) <= settled or size <= _ROUNDING * largest(best):
            actions = np.full(mdp.n_states, -1)
            actions[active] = mdp.pair_action[blocks.argmin(-q)]
            values[active] = best + bonus
            policy, q_values = mdp.spread(np.exp(log_policy)), mdp.spread(q, fill=-np.inf)
            return Plan(actions, policy, values + terminal_values, q_values)
        # Factoring is the cost. Far away, sweeps spare some, and close by, old factors serve.
        if mdp.discount < 1 and sweeps_left and np.ptp(residual) > _FAR:
            values[active] = best + bonus
            previous, sweeps_left = np.full(mdp.n_pairs, np.inf), sweeps_left - 1
            continue
        if chain is not None and size < min(least, _FAR) / 10:
            settled = _SETTLED**2
        else:
            chain, settled = _chain(mdp, np.exp(log_policy)), _SETTLED
        values += chain.values(residual)
        previous, least, sweeps_left = log_policy, min(least, size), _SWEEPS
    raise SolverError(f"Soft planning did not settle in {_MOST_STEPS:,} steps.")


def _chain(mdp: MDP, probabilities: Floats) -> Chain:
    """A policy's chain. Where the values are infinite, its episodes lengthen without limit."""
    if mdp.discount < 1:
        return Chain(mdp, probabilities)
    with suppress(InputError, RuntimeError):  # it never ends, or its matrix is singular
        chain = Chain(mdp, probabilities)
        lengths = chain.values(np.ones(mdp.n_pairs))[~mdp.is_terminal]
        if np.all((lengths > 0) & (lengths < _LONGEST_EPISODE)):
            return chain
    raise InputError(
        "At a discount of 1 this reward has no soft-optimal policy: going round loops costs less "
        "than the noise in the choices pays. Use a discount below 1, or make each step cost more."
    )
