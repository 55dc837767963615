"""The cvxpy expressions in which objectives and constraints are written."""

from collections.abc import Hashable, Sequence
from functools import cache, cached_property
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from irl_cvx.errors import InputError
from irl_cvx.evidence import Expert
from irl_cvx.evidence.demonstration import Demonstration
from irl_cvx.evidence.joint import Joint
from irl_cvx.evidence.recordings import read_trajectories
from irl_cvx.evidence.smooth import LogLikelihood
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, Indices, Sparse, as_floats, picking
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.memory import Remembering
from irl_cvx.mdp.returns import feature_sums
from irl_cvx.modeling.evaluation import Evaluation
from irl_cvx.modeling.margins import Stacked, side_by_side
from irl_cvx.modeling.needs import require
from irl_cvx.modeling.oracles import Oracle, computed
from irl_cvx.modeling.part import Membership, part_for
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.rivals import Rivals
from irl_cvx.modeling.statement import by_runs
from irl_cvx.modeling.unknowns import Unknowns
from irl_cvx.result import Certificate, Result

Source: TypeAlias = tuple[Any, Features, Membership | None]
"""What a part is made of: its evidence, its features, and its place in a pool."""


class Vocabulary(Unknowns[Result]):
    """Expressions of some parts that share their weights, each built on first use."""

    def __init__(self, features: Features, sources: Sequence[Source]) -> None:
        super().__init__(features)
        self.parts = tuple(part_for(self, *source) for source in sources)

    def weight(self, name: Hashable) -> cp.Expression:
        """The weight of the feature with this name."""
        return self.weights[self.features.names.position(name)]

    @cached_property
    def reward(self) -> cp.Expression:
        """``features @ weights``, of shape (S,) or (S, A); 0 where an action is unavailable."""
        features = self.features
        if features.on_states:
            return self.weights if features.is_free else features.matrix @ self.weights
        return self._as_table(features.matrix, self.weights)

    def returns(self, trajectories: Any) -> cp.Expression:
        """``sum_t discount^t reward_t`` of each trajectory: affine, of shape (n,).

        They are given as for `Expert.from_trajectories`. With memory, their states are plain ones.
        """
        mdp = self.mdp
        if any(part.features.mdp.discount != mdp.discount for part in self.parts):
            raise InputError("Returns need one discount, and this pool has several.")
        if isinstance(mdp, Remembering):
            steps = mdp.lift_steps(read_trajectories(mdp.base, trajectories))
        else:
            steps = read_trajectories(mdp, trajectories)
        return feature_sums(steps, self.features) @ self.weights

    # The parts' capabilities, each stacked or summed once

    @cached_property
    def margin_map(self) -> Stacked:
        """The margins as a function of the weights, with its rows and its ties."""
        require(self, "margins", "model.margins")
        return Stacked(self, [part.margins for part in self.parts])

    @cached_property
    def likelihood(self) -> LogLikelihood:
        """The log-likelihood of the choices as a smooth function of the weights."""
        require(self, "likelihood", "model.log_likelihood")
        each = [part.likelihood for part in self.parts]
        is_alone = len(each) == 1 and not self.parts[0].member
        return each[0] if is_alone else Joint(each, self.joined_policy)

    @cached_property
    def demonstration(self) -> Demonstration:
        """The experts' feature expectations, and the policies to set against them."""
        require(self, "demonstration", "model.expert_features")
        parts = [part.demonstration for part in self.parts]
        return Demonstration(self.mdp, parts, [part.pairs for part in self.parts])

    @cached_property
    def total_counts(self) -> Floats:
        """How often each pair of `mdp` was chosen, in all the parts and at all times."""
        total = np.zeros(self.mdp.n_pairs)
        for part in self.parts:
            total[part.pairs if part.member else slice(None)] += part.counts
        return total

    def joined_policy(self, policies: Sequence[Any], weights: Floats) -> Any:
        """One policy for `mdp` from each part's own, which may be None.

        A state takes the first that acts there, and a member of a pool that has none takes its
        plan. If any depends on time, the whole does.
        """
        given = [(p, own) for p, own in zip(self.parts, policies, strict=True) if own is not None]
        if not given or (len(given) == 1 and not given[0][0].member):
            return given[0][1] if given else None
        acting = {part.offset for part, _ in given}
        silent = {part.offset: part for part in self.parts if part.offset not in acting}
        given += [(p, p.certify(weights, 0.0, needs_policy=True)[0]) for p in silent.values()]
        times = max(own.shape[:-2] for _, own in given)
        whole = np.zeros((*times, self.mdp.n_states, self.mdp.n_actions))
        for part, own in given:
            span = whole[: own.shape[0]] if own.ndim == 3 else whole
            block = ..., slice(part.offset, part.offset + own.shape[-2]), part.actions
            span[block] += np.asarray(own) * ~span[block].any(axis=-1, keepdims=True)
        return whole

    def check(
        self, weights: Floats, tolerance: float, *, needs_policy: bool
    ) -> tuple[Any, Certificate]:
        """The best policy for the weights, if it is needed, and what the evidence says of them."""
        planners = {part.offset: part for part in reversed(self.parts) if needs_policy}
        policies, each = [], {}
        for part in self.parts:
            plans = planners.get(part.offset) is part
            policy, each[part] = part.certify(weights, tolerance, needs_policy=plans)
            policies.append(policy if plans else None)
        judged = [own for own in each.values() if own.violation is not None]
        return self.joined_policy(policies, weights), Certificate(
            violation=max((own.violation or 0.0 for own in judged), default=None),
            expert_is_optimal=all(own.expert_is_optimal for own in judged) if judged else None,
            tied_states=np.unique(np.concatenate([each[p].tied_states + p.offset for p in each])),
            twin_states=np.unique(np.concatenate([each[p].twin_states + p.offset for p in each])),
            degenerate=all(own.degenerate for own in each.values()),
        )

    # Margins

    @property
    def contradictions(self) -> Report:
        """What a term on margins should say of evidence that contradicts itself."""
        return Report(notes=self.margin_map.contradictions())

    @property
    def rivals(self) -> Rivals:
        """The state, the action and the twin flag of each entry of `margins`."""
        return self.margin_map.rivals

    @cached_property
    def decision_states(self) -> Indices:
        """The states in which the expert was seen, and had an action that it did not take."""
        return self.rivals.state[self.rivals.blocks.starts]

    @property
    def margins(self) -> cp.Expression:
        """``Q(s, expert) - Q(s, a)`` for each rival action: affine."""
        return self.margin_map.stated

    def margins_at(self, rows: ArrayLike) -> cp.Expression:
        """``margins[rows]``."""
        return self.margins[np.atleast_1d(np.asarray(rows))]

    def combined_margins(self, coefficients: ArrayLike) -> cp.Expression:
        """``coefficients @ margins``."""
        shares = np.asarray(coefficients, dtype=float)
        return shares @ self.margins if len(shares) else 0 * cp.sum(self.weights)

    @property
    def state_margins(self) -> cp.Expression:
        """The smallest margin in each of `decision_states`: concave."""
        return self.margin_map.least

    def state_margins_at(self, positions: ArrayLike) -> cp.Expression:
        """``state_margins[positions]``."""
        return self.state_margins[np.asarray(positions)]

    @property
    def margin_floors(self) -> cp.Variable:
        """A variable at most `state_margins`, and equal to it in every answer.

        cvxpy states a minimum anew for each use. Terms that share this variable state it once.
        """
        return self.margin_map.floors

    def margins_for(self, weights: ArrayLike) -> Floats:
        """The numbers that `margins` takes at these weights, computed from the MDP."""
        return self.margin_map.at(self.features.read_vector(weights, "weights"))

    def margin_matrix(self, rows: Any = slice(None)) -> Floats:
        """The dense matrix with ``margins[rows] = matrix @ weights``.

        It takes memory for S x k numbers, so with a weight per state it suits small MDPs only.
        """
        require(self, "linear margins", "margin_matrix")
        return np.asarray(self.margin_map.rows(rows).toarray())

    # By pair and by state: part after part, and under a horizon time after time

    @cached_property
    def counts(self) -> Floats:
        """How often each pair of `advantages` was chosen. A policy gives its probabilities."""
        return np.concatenate([part.choices[1] for part in self.parts])

    @cached_property
    def payoffs(self) -> cp.Expression:
        """``r(s, a)``: what each pair of `advantages` pays, with a terminal state's reward."""
        require(self, "one policy", "model.payoffs")
        return sp.vstack([p.process.tile(p.features.per_pair) for p in self.parts]) @ self.weights

    @cached_property
    def pair_state(self) -> Indices:
        """For each entry of `advantages`, the entry of `values` that is its state."""
        places = zip(self._first_states, self.parts, strict=False)
        return np.concatenate([first + part.process.pair_state for first, part in places])

    @cached_property
    def _first_states(self) -> Indices:
        """Where each part's states begin among `values`, and then where the last one's end."""
        return np.cumsum([0, *(part.process.n_states for part in self.parts)])

    @cached_property
    def values(self) -> cp.Expression:
        """``v = r + discount * P_expert v``: the expert's values, one per state.

        Where the expert was not seen, it is taken to act optimally.
        """
        policies = self._policies("model.values")

        def whole() -> cp.Expression:
            return side_by_side([policy.values for policy in policies])

        if not self.margin_map.is_cheap:
            return whole()
        rows = cache(lambda: np.vstack([policy.successor_features for policy in policies]))
        shape = (int(self._first_states[-1]),)
        oracle = Oracle(
            "values",
            shape,
            self.values_for,
            lambda c, _: c @ rows(),
            whole=whole,
            n_rows=len(self.counts),
        )
        return computed(self.weights, oracle)

    @cached_property
    def advantages(self) -> cp.Expression:
        """``Q(s, a) - V(s)`` under the expert's values, one per pair."""
        policies = self._policies("model.advantages")
        if self.margin_map.is_cheap:
            return Stacked(self, [each.all_advantages for each in policies], "advantages").stated
        return side_by_side([policy.advantages for policy in policies])

    def values_for(self, weights: ArrayLike) -> Floats:
        """The numbers that `values` takes at these weights, computed from the MDP."""
        vector = self.features.read_vector(weights, "weights")
        return np.concatenate([policy.values_at(vector) for policy in self._policies("values_for")])

    def max_by_state(self, x: Any) -> cp.Expression:
        """``max_a x(s, a)`` over the available actions, and 0 in a terminal state: convex.

        `x` has an entry for each of `advantages`, and the answer one for each of `values`.
        """
        return self._by_state(cp.max, x)

    def log_sum_exp_by_state(self, x: Any) -> cp.Expression:
        """``log sum_a exp x(s, a)``: convex, and otherwise as `max_by_state`."""
        return self._by_state(cp.log_sum_exp, x)

    def sum_by_state(self, x: Any) -> Any:
        """``sum_a x(s, a)``, as `max_by_state`. Numbers give numbers."""
        total = self._by_state(cp.sum, x)
        return total if isinstance(x, cp.Expression) else total.value

    def _by_state(self, atom: Any, x: Any) -> cp.Expression:
        entries = x if isinstance(x, cp.Expression) else cp.Constant(as_floats(x, "x"))
        if entries.shape != self.pair_state.shape:
            raise InputError(
                f"{atom.__name__}_by_state takes an entry for each of the {len(self.pair_state):,} "
                f"pairs, in the order of model.advantages, not shape {entries.shape}."
            )
        sizes = np.bincount(self.pair_state, minlength=self._first_states[-1])
        reduced = by_runs(atom, entries, sizes[sizes > 0])
        return reduced if sizes.all() else picking(np.flatnonzero(sizes), len(sizes)).T @ reduced

    def _policies(self, who: str) -> list[Evaluation]:
        require(self, "values", who)
        return [member.policy for member in self.margin_map.members]

    # Experts and their returns

    @property
    def expert(self) -> Expert:
        """The expert, if the model has just one."""
        part, *others = self.parts
        if others or part.member or not isinstance(part.evidence, Expert):
            raise InputError(
                f"{self} has no single expert in one MDP. Each of model.parts has its evidence, "
                "and model.counts and model.expert_features run over all of them."
            )
        return part.evidence

    def advantages_of(self, values: Any) -> cp.Expression:
        """``r + discount * P v - v(s)``, for any `v` with an entry for each of `values`."""
        require(self, "one policy", "model.advantages_of")
        shaping = sp.block_diag([bellman.shaping(part.process) for part in self.parts])
        return self.payoffs + shaping @ values

    def return_of(self, values: Any) -> cp.Expression:
        """``start @ v``, where a terminal state is worth its reward whatever `v` holds for it."""
        self.demonstration.require_whole("model.return_of")
        going = [p.process.opening(p.evidence.start) * ~p.process.is_terminal for p in self.parts]
        at_once = sum(part.evidence.start @ part.features.per_terminal for part in self.parts)
        return np.concatenate(going) @ values + at_once @ self.weights

    @property
    def expert_features(self) -> Floats:
        """The expert's feature expectations ``mu_E``, of shape (k,), summed over the parts.

        Trajectories that were cut off are continued as the expert was seen to go on. If it was
        not seen there, they cover the steps that were recorded, and so does `optimal_return`.
        """
        return self.demonstration.mu

    @property
    def cut_offs(self) -> Report:
        """What a term that uses `expert_features` should say of runs that were cut off."""
        return Report(notes=self.demonstration.notes)

    @cached_property
    def expert_return(self) -> cp.Expression:
        """``weights @ mu_E``."""
        return self.expert_features @ self.weights

    @cached_property
    def fingerprint(self) -> dict[str, float]:
        """Numbers that differ between models, by which a result knows its own."""

        def probe(matrix: Sparse) -> float:
            left, right = (np.random.default_rng(0).random(size) for size in matrix.shape)
            return float(left @ (matrix @ right))

        mdp = self.mdp
        moves = probe(mdp.continuing) + 2 * probe(mdp.ending) if mdp.has_table else 0.0
        features = probe(self.features.matrix)
        return {"discount": mdp.discount, "transitions": moves, "features": features}
