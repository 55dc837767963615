"""Fitting again: on resampled trajectories, and at other discounts."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from irl_cvx.analysis.inference.prediction import units_of
from irl_cvx.analysis.inference.table import Summary, tail
from irl_cvx.batches import portable, run_batch
from irl_cvx.errors import ConvergenceWarning, InputError, IRLError, SolverError
from irl_cvx.evidence import Expert
from irl_cvx.mdp.arrays import Floats, Seed, require_count
from irl_cvx.mdp.features import as_features
from irl_cvx.methods.surroundings import MOST_FEATURES
from irl_cvx.model import Model
from irl_cvx.modeling.terms import Term, flattened
from irl_cvx.run import Run

if TYPE_CHECKING:
    import pandas as pd


def bootstrap(
    model: Model,
    objective: Any = None,
    constraints: Any = (),
    *,
    n: int = 200,
    level: float = 0.95,
    seed: Seed = None,
    solver: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Summary:
    """Standard errors and percentile intervals from refits to resampled whole trajectories.

    It suits any objective, and choices that depend on each other within a trajectory. A refit
    that fails or does not converge is left out, with a `ConvergenceWarning` that counts them.
    Each sample in the model is resampled on its own, and an expert given as a policy stays fixed.

    Parameters
    ----------
    model : Model
    objective, constraints, solver, progress
        As for `Model.solve`, but only terms and functions of the model.
    n : int
        The number of refits.
    level : float
        The intervals' coverage.
    seed : int or Generator, optional
    n_jobs : int, optional
        As in joblib. It does not change the answer.
    """
    require_count("n", n, least=2)
    evidence = [part.evidence for part in model.parts]
    drawn = [each for each in evidence if getattr(each, "is_sample", False)] or evidence
    outside, n_units = tail(level), sum(units_of(each, "The bootstrap") for each in drawn)
    goal, limits = _problem(model, objective, constraints)
    result = model.solve(goal, limits, solver=solver, progress=False)
    jobs = [(model, goal, limits, solver, each) for each in np.random.default_rng(seed).spawn(n)]
    refits = list(run_batch(_resampled, jobs, title="bootstrap", n_jobs=n_jobs, progress=progress))
    failures = [refit for refit in refits if isinstance(refit, str)]
    samples = np.array([refit for refit in refits if not isinstance(refit, str)])
    caption = (
        f"Standard errors and {100 * level:g}% percentile intervals from {len(samples):,} "
        f"resamples of {n_units:,} trajectories."
    )
    if failures:
        count = f"{len(failures):,} of {n:,} refits gave no answer"
        if len(samples) < 2:
            raise SolverError(f"{count}. The first: {failures[0]}")
        caption += f" {count}."
        message = f"{count}, so the intervals may be too narrow. The first: {failures[0]}"
        warnings.warn(ConvergenceWarning(message), stacklevel=2)
    lower, upper = np.quantile(samples, [outside, 1 - outside], axis=0)
    return Summary(
        features=tuple(result.feature_names),
        weights=result.weights,
        standard_errors=samples.std(axis=0, ddof=1),
        lower=lower,
        upper=upper,
        caption=caption,
        samples=samples,
        covariance=np.atleast_2d(np.cov(samples.T)) if len(lower) <= MOST_FEATURES else None,
        level=level,
    )


def discount_profile(
    model: Model,
    discounts: Iterable[float],
    objective: Any = "likelihood",
    constraints: Any = (),
    *,
    solver: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """The best fit at each discount. Where the value hardly moves, the data do not fix it.

    Parameters
    ----------
    model : Model
    discounts : sequence of float
    objective, constraints, solver, n_jobs, progress
        As for `bootstrap`.

    Returns
    -------
    DataFrame
        A row per discount: ``discount``, the objective's ``value``, which by default is the
        log-likelihood, ``converged``, and a column per weight.
    """
    import pandas as pd

    values = list(discounts) if np.iterable(discounts) else []
    if not values:
        raise InputError("discounts must list at least one discount.")
    goal, limits = _problem(model, objective, constraints)
    models = [_discounted(model, discount) for discount in values]
    jobs = [(each, goal, limits, solver) for each in models]
    fits = run_batch(_fitted, jobs, title="discounts", n_jobs=n_jobs, progress=progress)
    rows = [
        [each.mdp.discount, value, doubt is None, *weights]
        for each, (weights, value, doubt) in zip(models, fits, strict=True)
    ]
    return pd.DataFrame(rows, columns=["discount", "value", "converged", *model.features.names])


def _discounted(model: Model, discount: float) -> Model:
    """The model with this discount in every part."""
    if not all(isinstance(part.evidence, Expert) for part in model.parts):
        raise InputError(f"A discount profile needs experts in MDPs, and {model} has other parts.")
    own = {id(part.features.mdp): part.features.mdp for part in model.parts}
    replaced = {key: mdp.replace(discount=discount) for key, mdp in own.items()}
    mdps = [replaced[id(part.features.mdp)] for part in model.parts]
    return Model.from_parts(
        [
            (type(part), part.evidence.on(mdp), as_features(mdp, part.features))
            for part, mdp in zip(model.parts, mdps, strict=True)
        ]
    )


def _problem(model: Model, objective: Any, constraints: Any) -> tuple[Term, list[Term]]:
    goal = portable(Run(model, objective).objective)
    return goal, [portable(item) for item in flattened(constraints)]


def _fitted(
    model: Model, goal: Term, limits: list[Term], solver: str | None
) -> tuple[Floats, float, str | None]:
    """The weights, the value, and why the fit did not converge if it did not."""
    run, due = Run(model, goal, limits, solver=solver), list[Warning]()
    result = run.result(run.run(), due=due)
    doubts = (str(warning) for warning in due if isinstance(warning, ConvergenceWarning))
    return result.weights, result.value, next(doubts, None)


def _resampled(
    model: Model, goal: Term, limits: list[Term], solver: str | None, random: np.random.Generator
) -> Floats | str:
    def drawn(evidence: Any) -> Any:
        if not getattr(evidence, "is_sample", False):
            return evidence
        return evidence.take(random.integers(evidence.n_units, size=evidence.n_units))

    try:
        other = Model.from_parts([(type(p), drawn(p.evidence), p.features) for p in model.parts])
        weights, _, doubt = _fitted(other, goal, limits, solver)
    except IRLError as error:
        return str(error)
    return doubt or weights
