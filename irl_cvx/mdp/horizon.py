"""A finite horizon as a process, which is planned on and followed as a stationary one is."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.clock import tick
from irl_cvx.mdp import sweeps
from irl_cvx.mdp.arrays import Floats, Indices, Mask, Sparse
from irl_cvx.mdp.compact import PairArray
from irl_cvx.mdp.limits import TRANSITION_BYTES, require_room, room_for
from irl_cvx.mdp.planning import Plan
from irl_cvx.mdp.process import MDP


def within(mdp: MDP, horizon: int | None) -> MDP:
    """The process of an agent who has so many choices, or the MDP itself if they have no limit."""
    return mdp if horizon is None else Horizon(mdp, horizon)


class Horizon(MDP):
    """The MDP whose states are (time, state) and pairs (time, pair), one time after another.

    It plans and follows a policy by sweeps over `base`. Its own transitions are built only if they
    are asked for, as by a program that has a variable for each value.
    """

    horizon: int

    def __init__(self, base: MDP, horizon: int) -> None:
        sweeps.require_horizon(base, horizon)
        self.base, self.horizon = base, int(horizon)
        self._set_labels((self.horizon * base.n_states, base.n_actions), None, base.action_labels)
        self.pair_state = np.add.outer(base.n_states * np.arange(horizon), base.pair_state).ravel()
        self.start, self.has_start = self.opening(base.start), base.has_start
        self._discount = base.discount

    @cached_property
    def pair_action(self) -> Indices:  # type: ignore[override]
        return np.tile(self.base.pair_action, self.horizon)

    @cached_property
    def continuing(self) -> Sparse:
        return self._unrolled(sp.eye_array(self.horizon, k=1), self.base.continuing)

    @cached_property
    def ending(self) -> Sparse:
        last = sp.diags_array(1.0 * (np.arange(self.horizon) == self.horizon - 1)).tocsr()
        early = self._unrolled(sp.eye_array(self.horizon), self.base.ending)
        return early + self._unrolled(last, self.base.continuing)

    def _unrolled(self, times: Any, rows: Sparse) -> Sparse:
        size, remedy = self.horizon * rows.nnz, "Use Likelihood(), or a shorter horizon."
        require_room("A copy for each time", size, "entries", room_for(TRANSITION_BYTES), remedy)
        return sp.csr_array(sp.kron(times, rows, "csr"))

    def optimise(
        self, payoffs: Floats, terminal_values: Any = 0.0, *, temperature: float = 0.0, **_: Any
    ) -> Plan:
        ends = np.reshape(
            terminal_values, (-1, self.base.n_states if np.ndim(terminal_values) else 1)
        )
        plan = sweeps.plan(self.base, payoffs, ends, self.horizon, temperature)
        return replace(
            plan,
            actions=plan.actions.ravel(),
            policy=plan.compact_policy,
            values=plan.values.ravel(),
            q_values=self.compact(plan.q, fill=-np.inf),
        )

    def follow(self, probabilities: Floats) -> Any:
        return sweeps.TimedChain(self.base, self.tile(probabilities).reshape(self.horizon, -1))

    def reachable(self, sources: Mask) -> Mask:
        base, found = self.base, sources.reshape(self.horizon, -1).copy()
        for time in range(1, self.horizon if self.discount else 0):
            tick()
            found[time] |= found[time - 1, base.pair_state] @ base.continuing > 0
        return found.ravel()

    def tile(self, per_pair: Any) -> Any:
        if per_pair.shape[0] == self.n_pairs:
            return per_pair
        if sp.issparse(per_pair):
            return self._unrolled(np.ones((self.horizon, 1)), per_pair)
        return np.concatenate([per_pair] * self.horizon)

    def compact(self, per_pair: Any, *, fill: float = 0.0) -> PairArray:
        return self.base.compact(np.reshape(per_pair, (self.horizon, -1)), fill=fill)

    def describe_pair(self, pair: Any) -> str:
        time, own = divmod(int(pair), self.base.n_pairs)
        return f"{self.base.describe_pair(own)} at time {time}"
