"""The cvxpy expressions in which objectives and constraints are written."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from irl_cvx.errors import InputError, IRLWarning
from irl_cvx.evidence import Expert
from irl_cvx.evidence.continuation import Continued
from irl_cvx.evidence.joint import Joint, overlaid
from irl_cvx.evidence.likelihood import Fit, LogLikelihood
from irl_cvx.evidence.recordings import read_trajectories
from irl_cvx.mdp import planning
from irl_cvx.mdp.arrays import Floats, Indices, Sparse
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.memory import Remembering
from irl_cvx.modeling.expert_part import ExpertPart
from irl_cvx.modeling.horizon_part import HorizonPart
from irl_cvx.modeling.part import Part
from irl_cvx.modeling.report import Report
from irl_cvx.modeling.rivals import Rivals
from irl_cvx.modeling.terms import Term
from irl_cvx.modeling.unknowns import Unknowns

Source: TypeAlias = tuple[type[Part], Any, Features]
"""What a part is made of: its class, its evidence and its features."""

_MOST_GUESSED = 0.05


class _FloorsBelowMargins(Term):
    """``margin_floors[s] <= Q(s, expert) - Q(s, a)``: no floor exceeds a margin of its state."""

    def formulate(self, model: Any) -> list[cp.Constraint]:
        owner = model.rivals.blocks.repeat(np.arange(len(model.decision_states)))
        return [model.margins >= model.margin_floors[owner]]

    def __repr__(self) -> str:
        return "the margins' floors"


class Vocabulary(Unknowns):
    """Expressions of some parts that share their weights, each built on first use.

    Margins and the likelihood run over all the parts. Values and feature expectations belong to
    one expert in one MDP, so they need a model with just that part.
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        super().__init__(sources[0][2])
        self.parts = tuple(kind(self, evidence, features) for kind, evidence, features in sources)

    def equations_of(self, part: ExpertPart) -> Any:
        """The constraint that defines an expert's values. It takes rounds, so `Model` gives it."""
        raise NotImplementedError

    def weight(self, name: Hashable) -> cp.Expression:
        """The weight of the feature with this name."""
        return self.weights[self.features.names.position(name)]

    @cached_property
    def reward(self) -> cp.Expression:
        """``features @ weights``, of shape (S,) or (S, A); 0 where an action is unavailable."""
        mdp, features = self.mdp, self.features
        if features.on_states:
            return self.weights if features.is_free else features.matrix @ self.weights
        cells = mdp.pair_state * mdp.n_actions + mdp.pair_action
        scatter = sp.eye_array(mdp.n_states * mdp.n_actions, format="csc")[:, cells]
        flat = (scatter @ features.matrix) @ self.weights
        return cp.reshape(flat, (mdp.n_states, mdp.n_actions), order="C")

    def returns(self, trajectories: Any) -> cp.Expression:
        """``sum_t discount^t reward_t`` of each trajectory: affine, of shape (n,).

        They are given as for `Expert.from_trajectories`. With memory, their states are plain ones.
        """
        mdp = self.mdp
        if any(part.discount != mdp.discount for part in self.parts):
            raise InputError("Returns need one discount, and this pool has several.")
        if isinstance(mdp, Remembering):
            steps = mdp.lift_steps(read_trajectories(mdp.base, trajectories))
        else:
            steps = read_trajectories(mdp, trajectories)
        return steps.feature_sums(self.features) @ self.weights

    # What all the parts say

    def require_actions(self, who: str) -> None:
        """Raise `InputError` if the expert's actions are unknown; `who` is what needs them."""
        for part in self.parts:
            part.require_choices(who)

    @property
    def counts(self) -> Floats:
        """How often each pair of `mdp` was chosen, in all the parts on that MDP."""
        own = [part.counts for part in self.parts if part.features.mdp is self.mdp]
        return np.asarray(np.sum(own, axis=0))

    @cached_property
    def likelihood(self) -> LogLikelihood:
        """The log-likelihood of the choices, for `irl_cvx.methods.Newton`."""
        return self._joint([part.likelihood for part in self.parts])

    @cached_property
    def condensed_likelihood(self) -> LogLikelihood:
        """The same function, with very many outcomes condensed into one per weight."""
        return self._joint([part.condensed_likelihood() for part in self.parts])

    def _joint(self, each: list[LogLikelihood]) -> LogLikelihood:
        return each[0] if len(each) == 1 else Joint(each, self._predicted)

    def _predicted(self, fits: list[Fit]) -> Floats | None:
        """Where no fit predicts choices, as for a pool's preferences, it is the plan."""
        policies = [part.predicted(fit) for part, fit in zip(self.parts, fits, strict=True)]
        silent = [part for part, policy in zip(self.parts, policies, strict=True) if policy is None]
        whole = overlaid(policies)
        if whole is None or (whole.any(axis=-1) | self.mdp.is_terminal).all():
            return whole
        return overlaid([whole, *(part.planned(fits[0].weights, 1e-6) for part in silent)])

    @property
    def contradictions(self) -> Report:
        """What a term on margins should say of evidence that contradicts itself."""
        return Report(notes=[line for part in self.parts for line in part.contradictions()])

    @cached_property
    def rivals(self) -> Rivals:
        """The state, the action and the twin flag of each entry of `margins`."""
        self.require_actions("Margins")
        return Rivals.joined([part.rivals for part in self.parts])

    @cached_property
    def decision_states(self) -> Indices:
        """The states in which the expert was seen, and had an action that it did not take."""
        return self.rivals.state[self.rivals.blocks.starts]

    @cached_property
    def margins(self) -> cp.Expression:
        """``Q(s, expert) - Q(s, a)`` for each rival action: affine."""
        return _stacked([part.margins for part in self.parts if len(part.rivals)])

    def margins_at(self, rows: ArrayLike) -> cp.Expression:
        """Some entries of `margins`, at a cost that follows their number if `has_few_features`."""
        shares, order = self._shared_out(self.rivals.positions[np.atleast_1d(np.asarray(rows))])
        margins = _stacked([part.margins_at(own) for part, own in shares])
        return margins if len(shares) == 1 else margins[order]

    def margin_rows(self, rows: Indices, near: Floats | None = None) -> Sparse:
        """The sparse matrix behind `margins_at`, if `has_few_features`; see `Part.margin_rows`."""
        shares, order = self._shared_out(rows)
        return sp.vstack([part.margin_rows(own, near) for part, own in shares], "csr")[order]

    def combined_margins(self, coefficients: ArrayLike) -> cp.Expression:
        """``coefficients @ margins``, without stating the margins one by one."""
        first, *rest = (part.combined_margins(own) for part, own in self._split(coefficients))
        return sum(rest, first)

    def combined_row(self, coefficients: Floats, near: Floats | None = None) -> Floats:
        """The vector behind `combined_margins`, as for `margin_rows`."""
        rows = [part.combined_row(own, near) for part, own in self._split(coefficients)]
        return np.asarray(np.sum(rows, axis=0))

    @cached_property
    def state_margins(self) -> cp.Expression:
        """The smallest margin in each of `decision_states`: concave."""
        return self.smallest(self.margins, self.rivals.blocks.sizes)

    def state_margins_at(self, positions: ArrayLike) -> cp.Expression:
        """Some entries of `state_margins`, through `margins_at`."""
        blocks, positions = self.rivals.blocks, np.asarray(positions)
        return self.smallest(self.margins_at(blocks.rows(positions)), blocks.sizes[positions])

    @cached_property
    def margin_floors(self) -> cp.Variable:
        """A variable at most `state_margins`, and equal to it in every answer.

        cvxpy states a minimum anew for each use. Terms that share this variable state it once.
        """
        floors = cp.Variable(len(self.decision_states), name="margin_floors")
        return self.define(
            floors,
            _FloorsBelowMargins(),
            value=lambda weights: self.rivals.blocks.minimum(self.margins_for(weights)),
            is_exact=self.is_complete,
        )

    @staticmethod
    def smallest(entries: cp.Expression, sizes: Indices) -> cp.Expression:
        """The minimum of each run of entries, with one atom per distinct length of run."""
        starts = np.cumsum(sizes) - sizes
        minima = []
        for size in np.unique(sizes):
            rows = (starts[sizes == size, None] + np.arange(size)).ravel()
            chosen = entries if len(rows) == entries.size else entries[rows]
            minima.append(cp.min(cp.reshape(chosen, (len(rows) // size, size), order="C"), axis=1))
        if len(minima) == 1:
            return minima[0]
        return cp.hstack(minima)[np.argsort(np.argsort(sizes, kind="stable"))]

    @property
    def has_few_features(self) -> bool:
        """Whether margins are cheaper written in the weights alone than through `values`."""
        return all(part.has_explicit_rows for part in self.parts)

    @property
    def is_complete(self) -> bool:
        """Whether `margins` is exact, rather than relaxed where an expert was not seen."""
        return all(part.is_complete for part in self.parts)

    def margins_for(self, weights: ArrayLike) -> Floats:
        """The numbers that `margins` takes at these weights, computed from the MDP."""
        vector = self.features.read_vector(weights, "weights")
        return np.concatenate([part.margins_for(vector) for part in self.parts])

    def scale_of(self, weights: Floats) -> float:
        """The size that margins at these weights are judged against."""
        return max(part.scale_of(weights) for part in self.parts)

    def _split(self, per_rival: ArrayLike) -> list[tuple[Part, Floats]]:
        ends = np.cumsum([len(part.rivals) for part in self.parts])
        pieces = np.split(np.asarray(per_rival, dtype=float), ends[:-1])
        return list(zip(self.parts, pieces, strict=True))

    def _shared_out(self, rows: Indices) -> tuple[list[tuple[Part, Indices]], Indices]:
        """Each part's own rows among these, and the order that puts them back as they were."""
        starts = np.cumsum([0, *(len(part.rivals) for part in self.parts)])
        owner = np.searchsorted(starts, rows, side="right") - 1
        shares = [(self.parts[at], rows[owner == at] - starts[at]) for at in np.unique(owner)]
        return shares, np.argsort(np.argsort(owner, kind="stable"))

    # What one expert says

    @property
    def expert_part(self) -> ExpertPart:
        """The model's only part, if that is an expert in an MDP; or else an `InputError`."""
        part, *others = self.parts
        if others or not isinstance(part, ExpertPart):
            raise InputError(
                "This needs a model of one expert's behaviour in one MDP, with no horizon. For "
                "other evidence, use Likelihood(), or an objective on margins such as MarginL1()."
            )
        return part

    @property
    def horizon_part(self) -> HorizonPart | None:
        """The model's only part, if that is an expert with a horizon."""
        part, *others = self.parts
        return part if isinstance(part, HorizonPart) and not others else None

    @property
    def expert(self) -> Expert:
        """The expert."""
        return self.expert_part.expert

    @property
    def values(self) -> cp.Variable:
        """The expert's values, of shape (S,): ``v = r + discount * P_expert v``.

        Where the expert was not seen, it is taken to act optimally.
        """
        return self.expert_part.values

    @property
    def advantages(self) -> cp.Expression:
        """``Q(s, a) - V(s)`` under the expert's values, one per pair of the MDP."""
        return self.expert_part.advantages

    def advantages_of(self, values: Any) -> cp.Expression:
        """``r + discount * P v - v(s)`` for each pair, under any values `v` of shape (S,)."""
        return self.expert_part.advantages_of(values)

    def values_for(self, weights: ArrayLike) -> Floats:
        """The numbers that `values` takes at these weights, computed from the MDP."""
        return self.expert_part.values_for(self.features.read_vector(weights, "weights"))

    def margin_matrix(self, rows: Any = slice(None)) -> Floats:
        """The dense matrix with ``margins[rows] = matrix @ weights``, for a complete expert.

        It takes memory for S x k numbers, so with a weight per state it suits small MDPs only.
        """
        return self.expert_part.margin_matrix(rows)

    def return_of(self, values: Any) -> cp.Expression:
        """``start @ v``, where a terminal state is worth its reward whatever `v` holds for it."""
        start = self.expert.start
        at_once = start @ self.features.per_terminal
        return np.where(self.mdp.is_terminal, 0.0, start) @ values + at_once @ self.weights

    def best_return(self, weights: ArrayLike, bonus: Any = 0.0) -> float:
        """The least that `return_of` can be under the Bellman rows, computed by planning.

        `bonus` is added to what each pair pays.
        """
        per_pair, at_once = self.mdp.payoffs(self.features.reward(weights))
        return float(self.expert.start @ planning.plan(self.mdp, per_pair + bonus, at_once).values)

    @property
    def expert_features(self) -> Floats:
        """The expert's feature expectations ``mu_E``, as numbers of shape (k,).

        Trajectories that were cut off are continued as the expert was seen to go on.
        """
        return self._continued.mu

    @cached_property
    def _continued(self) -> Continued:
        return self.expert.continued(self.features)

    @property
    def cut_offs(self) -> Report:
        """What a term that uses `expert_features` should say of runs that were cut off."""
        if self.expert.trajectories is None:
            return Report()
        missing, guessed = self._continued.missing, self._continued.guessed
        note = (
            f"The trajectories were cut off with {missing:.1%} of their discounted mass to come, "
            "so each was continued as the expert was seen to go on."
        )
        if guessed > _MOST_GUESSED:
            remedy = "Record longer runs" + ", or use Likelihood()" * self.expert.has_actions
            doubt = f"{guessed:.1%} lies where it was never seen, and is a guess. {remedy}."
            return Report(warnings=[IRLWarning(f"{note} {doubt}")])
        return Report(notes=[note] if missing >= 1e-3 else [])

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


def _stacked(margins: list[cp.Expression]) -> cp.Expression:
    if not margins:
        raise InputError(
            "There are no margins: the expert uses every action of every state where it was "
            "seen. For an expert who chooses at random, use Likelihood()."
        )
    return margins[0] if len(margins) == 1 else cp.hstack(margins)
