"""The cvxpy expressions in which objectives and constraints are written."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from irl_cvx.errors import InputError, IRLWarning
from irl_cvx.evidence import Expert
from irl_cvx.evidence.continuation import Continued
from irl_cvx.evidence.soft_choices import SoftChoices
from irl_cvx.mdp import bellman, planning
from irl_cvx.mdp.arrays import Floats, Indices, Sparse
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.policies import Chain
from irl_cvx.modeling.answer import Report
from irl_cvx.modeling.expert_values import ExpertValues, best_completion
from irl_cvx.modeling.rivals import Rivals
from irl_cvx.modeling.terms import Term

_MOST_GUESSED = 0.05
_MOST_CHEAP_FEATURES = 512
_MOST_FEATURES_FOR_DENSE_ROWS = 12

_owned_by_some_model: weakref.WeakValueDictionary[int, cp.Variable] = weakref.WeakValueDictionary()


class _FloorsBelowMargins(Term):
    """``margin_floors[s] <= Q(s, expert) - Q(s, a)``: no floor exceeds a margin of its state."""

    formula = "margin_floors[s] <= Q(s, expert) - Q(s, a)"

    def build(self, model: Vocabulary, state: Any) -> list[cp.Constraint]:
        owner = model.rivals.blocks.repeat(np.arange(len(model.decision_states)))
        return [model.margins >= model.margin_floors[owner]]

    def __repr__(self) -> str:
        return "the margins' floors"


class Vocabulary:
    """Expressions of one MDP, expert and set of features, each built on first use."""

    def __init__(self, expert: Expert, features: Features) -> None:
        self.mdp, self.expert, self.features = expert.mdp, expert, features
        self._definitions: dict[int, tuple[Term, ...]] = {}

    def _own(self, variable: cp.Variable, *definition: Term) -> cp.Variable:
        _owned_by_some_model[variable.id] = variable
        self._definitions[variable.id] = definition
        return variable

    def _is_values(self, variable: cp.Variable) -> bool:
        """Whether this is `values`, without building that."""
        return variable is vars(self).get("values")

    def _implied(self, variable: cp.Variable, weights: Floats) -> Floats | None:
        """The exact value of a variable that the weights determine, or None for any other."""
        if variable is self.weights:
            return weights
        if self._is_values(variable):
            return self.values_for(weights)
        if variable is vars(self).get("margin_floors"):
            return self.rivals.blocks.minimum(self.margins_for(weights))
        return None

    def _definition_of(self, variable: cp.Variable) -> tuple[Term, ...]:
        """The restrictions that give a variable its meaning."""
        if variable.id not in self._definitions and variable.id in _owned_by_some_model:
            raise InputError(
                f"The variable {variable.name()!r} belongs to another Model, so it would have no "
                "effect on this one. This happens when a notebook cell makes the model again: "
                "write the expression anew from this model."
            )
        return self._definitions.get(variable.id, ())

    @cached_property
    def weights(self) -> cp.Variable:
        """The unknown: one weight per feature, of shape (k,)."""
        return self._own(cp.Variable(self.features.n_features, name="weights"))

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

    @cached_property
    def values(self) -> cp.Variable:
        """The expert's values, of shape (S,): ``v = r + discount * P_expert v``.

        Where the expert was not seen, it is taken to act optimally.
        """
        self.require_actions("The expert's values")
        if self.mdp.discount == 1:
            self.expert.require_ending()
        return self._own(cp.Variable(self.mdp.n_states, name="values"), ExpertValues())

    @cached_property
    def advantages(self) -> cp.Expression:
        """``Q(s, a) - V(s)`` under the expert's values, one per pair of the MDP."""
        return self.advantages_of(self.values)

    def advantages_of(self, values: Any) -> cp.Expression:
        """``r + discount * P v - v(s)`` for each pair, under any values `v` of shape (S,)."""
        return self.features.per_pair @ self.weights + self._bellman_rows @ values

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
    def likelihood(self) -> SoftChoices:
        """The log-likelihood of the expert's choices, for `irl_cvx.methods.Newton`."""
        return SoftChoices(self.features, self.expert.counts)

    @cached_property
    def expert_return(self) -> cp.Expression:
        """``weights @ mu_E``."""
        return self.expert_features @ self.weights

    @cached_property
    def rivals(self) -> Rivals:
        """The state, the action and the twin flag of each entry of `margins`."""
        self.require_actions("Margins")
        return Rivals(self.expert, self.features)

    @cached_property
    def decision_states(self) -> Indices:
        """The states in which the expert was seen, and had an action that it did not take."""
        return self.rivals.state[self.rivals.blocks.starts]

    @cached_property
    def margins(self) -> cp.Expression:
        """``Q(s, expert) - Q(s, a)`` for each rival action: affine."""
        every_row = np.arange(len(self.rivals))
        if self.features.n_features <= _MOST_FEATURES_FOR_DENSE_ROWS:
            return self.margins_at(every_row)
        return self._margins_through_values(every_row)

    def margins_at(self, rows: ArrayLike) -> cp.Expression:
        """Some entries of `margins`, at a cost that follows their number if `has_few_features`."""
        rows = np.arange(len(self.rivals))[np.atleast_1d(np.asarray(rows))]
        if self.has_few_features and len(rows):
            matrix = self.margin_matrix(rows)
            matrix[np.abs(matrix) < self._rounding_noise] = 0.0
            return sp.csr_array(matrix) @ self.weights
        return self._margins_through_values(rows)

    def _margins_through_values(self, rows: Indices) -> cp.Expression:
        if not len(rows):
            raise InputError(
                "There are no margins: the expert uses every action of every state where it was "
                "seen. For an expert who chooses at random, use Likelihood()."
            )
        on_weights, on_values = self._margin_parts(rows)
        through_values = on_values @ self.values
        return on_weights @ self.weights + through_values if on_weights.nnz else through_values

    def combined_margins(self, coefficients: ArrayLike) -> cp.Expression:
        """``coefficients @ margins``, without stating the margins one by one."""
        contrast = self.rivals.combined_contrast(np.asarray(coefficients, dtype=float))
        on_weights = contrast @ self.features.per_pair
        on_values = self.mdp.discount * (contrast @ self.mdp.continuing)
        if self.has_few_features:
            return (on_weights + on_values @ self._successor_features) @ self.weights
        return on_weights @ self.weights + on_values @ self.values

    @cached_property
    def state_margins(self) -> cp.Expression:
        """The smallest margin in each of `decision_states`: concave."""
        return self._smallest(self.margins, self.rivals.blocks.sizes)

    def state_margins_at(self, positions: ArrayLike) -> cp.Expression:
        """Some entries of `state_margins`, through `margins_at`."""
        blocks, positions = self.rivals.blocks, np.asarray(positions)
        sizes = blocks.sizes[positions]
        shifts = np.repeat(blocks.starts[positions] - (np.cumsum(sizes) - sizes), sizes)
        return self._smallest(self.margins_at(np.arange(sizes.sum()) + shifts), sizes)

    @cached_property
    def margin_floors(self) -> cp.Variable:
        """A variable at most `state_margins`, and equal to it in every answer.

        cvxpy states a minimum anew for each use. Terms that share this variable state it once.
        """
        floors = cp.Variable(len(self.decision_states), name="margin_floors")
        return self._own(floors, _FloorsBelowMargins())

    @staticmethod
    def _smallest(entries: cp.Expression, sizes: Indices) -> cp.Expression:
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
        few = self.features.n_features <= min(_MOST_CHEAP_FEATURES, self.mdp.n_states // 8)
        return few and self.expert.is_complete

    def margin_matrix(self, rows: Any = slice(None)) -> Floats:
        """The dense matrix with ``margins[rows] = matrix @ weights``, for a complete expert.

        It takes memory for S x k numbers, so with a weight per state it suits small MDPs only.
        """
        if not self.expert.is_complete:
            raise InputError(
                "Margins are linear in the weights only for an expert seen in every state."
            )
        on_weights, on_values = self._margin_parts(rows)
        return np.asarray(on_weights + on_values @ self._successor_features)

    def values_for(self, weights: ArrayLike) -> Floats:
        """The numbers that `values` takes at these weights, computed from the MDP."""
        if self.has_few_features:
            return np.asarray(self._successor_features @ np.asarray(weights, dtype=float))
        reward = self.features.reward(weights)
        if self.expert.is_complete:
            return self._expert_chain.values(*self.mdp.payoffs(reward))
        return best_completion(self.expert, reward)[0]

    def margins_for(self, weights: ArrayLike) -> Floats:
        """The numbers that `margins` takes at these weights, computed from the MDP."""
        q = self.features.per_pair @ np.asarray(weights, dtype=float)
        q += self.mdp.continuing @ (self.mdp.discount * self.values_for(weights))
        return self.rivals.gaps(q)

    def require_actions(self, who: str) -> None:
        """Raise `InputError` if the expert's actions are unknown; `who` is what needs them."""
        if not self.expert.has_actions:
            raise InputError(
                f"{who} cannot do without the expert's actions, and this expert has none. Record "
                "them, or use an objective that matches feature expectations, such as MaxMargin()."
            )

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

    @cached_property
    def _expert_chain(self) -> Chain:
        return Chain(self.mdp, self.expert.probabilities)

    @cached_property
    def _successor_features(self) -> Floats:
        """The expert's values for each feature as a reward, of shape (S, k)."""
        return self._expert_chain.values(self.features.per_pair, self.features.per_terminal)

    @cached_property
    def _rounding_noise(self) -> Floats:
        """Per feature, the size below which a difference of its values means nothing."""
        values = self._successor_features
        return np.asarray(1e-14 * np.maximum(values.max(axis=0), -values.min(axis=0)))

    @cached_property
    def _bellman_rows(self) -> Sparse:
        return bellman.shaping(self.mdp)

    def _margin_parts(self, rows: Any) -> tuple[Sparse, Sparse]:
        contrast = self.rivals.contrast(rows)
        on_values = self.mdp.discount * (contrast @ self.mdp.continuing)
        return contrast @ self.features.per_pair, on_values
