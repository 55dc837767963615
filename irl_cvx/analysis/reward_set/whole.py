"""The set of rewards as one object."""

import warnings
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from irl_cvx.analysis.reward_set import branching, solving
from irl_cvx.analysis.reward_set.bounds import Bounds, bounds_of, outer_maximum
from irl_cvx.analysis.reward_set.conflicts import Conflict, conflict_in
from irl_cvx.analysis.reward_set.directions import directions
from irl_cvx.analysis.reward_set.sampling import Draws, Sampler
from irl_cvx.errors import InfeasibleError, InputError, IRLError, IRLWarning
from irl_cvx.mdp.arrays import Seed
from irl_cvx.mdp.labels import Labels
from irl_cvx.methods.adversary import Lowest
from irl_cvx.model import Model
from irl_cvx.objectives import ExpertOptimal

_DRAWS_FOR_BOUNDS = 500


class RewardSet:
    """``{w : margins(w) >= 0, constraints}``: the weights that fit all of a model's evidence.

    Nothing is solved until it is asked a question. Asking an empty set for its bounds, its draws
    or its lowest point raises `InfeasibleError`, and `conflict` says why.

    Parameters
    ----------
    model : Model
    constraints : sequence
        As for `Model.solve`. Scaling keeps an expert optimal, so most questions need a bound such
        as ``Bounded(1)``.
    solver : str, optional
    """

    def __init__(self, model: Model, constraints: Any = (), *, solver: str | None = None) -> None:
        if not isinstance(model, Model):
            raise InputError(f"model must be a Model, not {type(model).__name__}.")
        self.model, self.constraints, self.solver = model, solving.as_terms(constraints), solver
        self._terms = (ExpertOptimal(), *self.constraints)

    def __repr__(self) -> str:
        return f"RewardSet({', '.join(map(str, (self.model.features, *self.constraints)))})"

    @property
    def names(self) -> Labels:
        """The name of each weight."""
        return self.model.features.names

    @cached_property
    def _r_max(self) -> float | None:
        """What binaries for the unseen states need. An empty set raises its error here."""
        model = self.model
        # A solver may call an empty set unbounded, so emptiness is settled first.
        try:
            solving.solve_outer(model, 0 * model.weights[0], self._terms, self.solver)
        except InfeasibleError as error:
            raise InfeasibleError(f"The set of rewards is empty. {error}") from None
        return solving.r_max_for_binaries(model, self._terms, self.solver)

    def lowest(self, direction: Any, *, solver: Any = None) -> Lowest:
        """``min direction @ w``, as a ``bound``, its ``weights``, and whether it ``is_exact``.

        No reward of the set is below the bound. `solver` is used if the set has none of its own.
        """
        model = self.model
        goal = -model.features.read_vector(direction, "direction") @ model.weights
        answer, is_exact, _ = outer_maximum(
            model, goal, self._terms, self._r_max, self.solver or solver
        )
        return Lowest(-answer.value, answer.weights, is_exact)

    def bounds(
        self,
        *,
        entries: Iterable[Hashable] | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Bounds:
        """As `reward_bounds`, with ``inner_lower`` and ``inner_upper`` in place of a warning."""
        model, names = self.model, self.names
        model.require_actions("reward_bounds")
        if isinstance(entries, str) or not isinstance(entries, Iterable | None):
            raise InputError(f"entries must be a list of names of weights, such as [{entries!r}].")
        chosen = range(len(names)) if entries is None else list(map(names.position, entries))
        remedy = "Choose some weights with entries=, or use fewer features."
        solving.require_few_programs(model, 2 * len(chosen), "reward_bounds", remedy)
        found = bounds_of(
            model, self._terms, chosen, self._r_max, self.solver, n_jobs=n_jobs, progress=progress
        )
        is_exact = np.array_equal(found[:2], found[2:])
        if is_exact or model.is_complete or not branching.is_within_reach(model):
            return found
        # A local search can stall at the reward 0, which all the cones share. Draws go further.
        with suppress(IRLError), warnings.catch_warnings(action="ignore", category=IRLWarning):
            draws = self.sample(_DRAWS_FOR_BOUNDS, seed=0, progress=progress).weights[:, chosen]
            return found._replace(
                inner_lower=np.fmin(found.inner_lower, draws.min(axis=0)).clip(min=found.lower),
                inner_upper=np.fmax(found.inner_upper, draws.max(axis=0)).clip(max=found.upper),
            )
        return found

    def sample(
        self,
        n: int,
        *,
        steps: int | None = None,
        seed: Seed = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Draws:
        """As `sample_rewards`, with the ``weights`` and a figure for how well the walks mixed."""
        sampler = Sampler(self.model, steps, seed, self.solver, n_jobs=n_jobs, progress=progress)
        return sampler.draws(n, self.constraints)

    def unidentified_directions(self) -> list[dict[Hashable, float]]:
        """As the function of that name. They are the evidence's, whatever the constraints."""
        return directions(self.model)

    def conflict(self, *, progress: bool | None = None) -> Conflict | None:
        """As `find_conflict`."""
        return conflict_in(self.model, self.constraints, self.solver, progress)
