"""Weights with their uncertainty, as a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy.special import ndtri

from irl_cvx.analysis.inference.errors import standard_errors
from irl_cvx.analysis.inference.tabular import Tabular
from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import Floats, require_number

if TYPE_CHECKING:
    from irl_cvx.model import Model
    from irl_cvx.result import Result

_KINDS = {"opg": "the outer product of the scores", "hessian": "the Hessian"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary(Tabular):
    """Weights with standard errors and intervals. Print it, or call `to_frame`.

    Attributes
    ----------
    features : tuple
    weights, standard_errors, lower, upper : ndarray, shape (k,)
    caption : str
        How they were obtained.
    samples : ndarray, shape (n, k), or None
        The weights of each refit, if they come from a bootstrap.
    """

    features: tuple[Any, ...]
    weights: Floats
    standard_errors: Floats
    lower: Floats
    upper: Floats
    caption: str
    samples: Floats | None = None

    def _columns(self) -> dict[str, Any]:
        return {
            "feature": list(self.features),
            "weight": self.weights,
            "standard_error": self.standard_errors,
            "lower": self.lower,
            "upper": self.upper,
        }


def summary(
    model: Model, result: Result, *, kind: Literal["opg", "hessian"] = "opg", level: float = 0.95
) -> Summary:
    """A table of maximum-likelihood weights with intervals ``w +- z * standard_error``.

    Parameters
    ----------
    model, result, kind
        As for `standard_errors`, whose errors and warnings it shares.
    level : float
        The intervals' coverage.
    """
    reach = ndtri(1 - tail(level))
    errors = standard_errors(model, result, kind)
    return Summary(
        features=tuple(result.feature_names),
        weights=result.weights,
        standard_errors=errors,
        lower=result.weights - reach * errors,
        upper=result.weights + reach * errors,
        caption=f"{np.round(model.likelihood.n_choices):,.0f} choices, log-likelihood "
        f"{result.certificate.figures['log_likelihood']:.3f}. Standard errors and "
        f"{100 * level:g}% intervals from {_KINDS[kind]}.",
    )


def tail(level: float) -> float:
    """The probability on each side of an interval."""
    require_number("level", level, most=1, strict=True)
    if level == 1:
        raise InputError("level must be below 1, such as 0.95.")
    return (1 - level) / 2
