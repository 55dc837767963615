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
from irl_cvx.mdp.arrays import Floats, Seed, require_count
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
    outside, n_units = tail(level), units_of(model.expert, "The bootstrap")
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

    mdps = [model.mdp.replace(discount=d) for d in discounts] if np.iterable(discounts) else []
    if not mdps:
        raise InputError("discounts must list at least one discount.")
    goal, limits = _problem(model, objective, constraints)
    jobs = [(Model(mdp, model.expert, model.features), goal, limits, solver) for mdp in mdps]
    fits = run_batch(_fitted, jobs, title="discounts", n_jobs=n_jobs, progress=progress)
    rows = [
        [mdp.discount, value, doubt is None, *weights]
        for mdp, (weights, value, doubt) in zip(mdps, fits, strict=True)
    ]
    return pd.DataFrame(rows, columns=["discount", "value", "converged", *model.features.names])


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
    n_units = model.expert.n_units
    try:
        other = Model(
            model.mdp, model.expert.take(random.integers(n_units, size=n_units)), model.features
        )
        weights, _, doubt = _fitted(other, goal, limits, solver)
    except IRLError as error:
        return str(error)
    return doubt or weights
