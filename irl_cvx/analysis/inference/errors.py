"""Standard errors of maximum-likelihood weights, alone and as a table."""

import warnings

import numpy as np
from scipy.special import ndtri

from irl_cvx.analysis.inference.information import Information, Kind
from irl_cvx.analysis.inference.table import Summary, tail
from irl_cvx.errors import CollinearFeaturesWarning, InputError
from irl_cvx.mdp.arrays import Floats, listing
from irl_cvx.model import Model
from irl_cvx.result import Result

_KINDS = {
    "opg": "the outer product of the scores",
    "hessian": "the Hessian",
    "sandwich": "the sandwich formula",
    "clustered": "the sandwich formula, clustered by trajectory",
}
_FEW_UNITS = 30


def standard_errors(model: Model, result: Result, kind: Kind = "opg") -> Floats:
    """``sqrt(diag(covariance))``: the weights' standard errors.

    They take the transitions and the discount as known. Under linear equalities they are those
    of the weights that remain free, so a pinned weight has an error of 0.

    Parameters
    ----------
    model : Model
    result : Result
        Of ``model.solve(Likelihood())``, with any linear equalities and smooth penalties.
    kind : {"opg", "hessian", "sandwich", "clustered"}
        Let H be minus the Hessian of the log-likelihood, B the summed outer product of the
        choices' scores, and P the Hessian of the penalty. The covariance is ``(B + P)^-1``, as in
        Rust (1987), or ``(H + P)^-1``, or ``(H + P)^-1 B (H + P)^-1``. The clustered kind is that
        sandwich with the scores summed over each of G trajectories, times ``G / (G - 1)``.

    Returns
    -------
    ndarray, shape (k,)
        Infinite, with a `CollinearFeaturesWarning`, for weights that nothing fixes.

    Raises
    ------
    InputError
        If the evidence is no sample, or an inequality or a penalty such as L1 holds the weights.
    """
    return _measured(model, result, kind)[2]


def summary(model: Model, result: Result, *, kind: Kind = "opg", level: float = 0.95) -> Summary:
    """A table of maximum-likelihood weights with intervals ``w +- z * standard_error``.

    Its caption says if the kinds of error disagree widely, as they do when the model is wrong.

    Parameters
    ----------
    model, result, kind
        As for `standard_errors`, whose errors and warnings it shares.
    level : float
        The intervals' coverage.
    """
    reach = ndtri(1 - tail(level))
    information, root, errors = _measured(model, result, kind)
    covariance, loose = root @ root.T, information.is_loose
    covariance[loose] = covariance[:, loose] = np.nan
    np.fill_diagonal(covariance, errors**2)
    caption = (
        f"{np.round(model.likelihood.n_choices):,.0f} choices, log-likelihood "
        f"{result.certificate.figures['log_likelihood']:.3f}. Standard errors and "
        f"{100 * level:g}% intervals from {_KINDS[kind]}."
    )
    return Summary(
        features=tuple(result.feature_names),
        weights=result.weights,
        standard_errors=errors,
        lower=result.weights - reach * errors,
        upper=result.weights + reach * errors,
        caption=" ".join([caption, *_remarks(information, result, kind)]),
        covariance=covariance,
        level=level,
        _steps=(root, information.loose),
    )


def _measured(model: Model, result: Result, kind: Kind) -> tuple[Information, Floats, Floats]:
    """The information, a root of the covariance, and the standard errors."""
    if kind not in tuple(_KINDS):
        raise InputError(f"kind must be one of {', '.join(map(repr, _KINDS))}, not {kind!r}.")
    information = Information(model, result)
    root, loose = information.root(kind), information.is_loose
    if loose.any():
        names = listing([repr(model.features.names[i]) for i in np.flatnonzero(loose)])
        message = (
            f"The choices do not fix the weights of {names}: some combination of these features "
            f"changes no choice. Drop {information.loose.shape[1]:,} of them, or pin as many by "
            "equalities."
        )
        warnings.warn(CollinearFeaturesWarning(message), stacklevel=3)
    return information, root, np.where(loose, np.inf, np.linalg.norm(root, axis=1))


def _remarks(information: Information, result: Result, kind: Kind) -> list[str]:
    remarks = []
    if n := information.n_equalities:
        remarks.append(f"They take {n:,} linear {'equality' if n == 1 else 'equalities'} as true.")
    if information.has_penalty:
        remarks.append(
            "They read the penalty as a prior."
            if kind in ("opg", "hessian")
            else "They measure how the penalised weights vary, and leave out the penalty's bias."
        )
    units = information.units if kind == "clustered" else None
    if units is not None and units.shape[0] < _FEW_UNITS:
        remarks.append(f"With only {units.shape[0]} trajectories they tend to be too small.")
    if found := information.disagreement():
        other, position, ratio = found
        remarks.append(
            f"The kinds of error disagree: for {result.feature_names[position]!r} the {other} "
            f"error is {ratio:.2g} times the Hessian's. The model is probably wrong, unless the "
            "choices that bear on this weight are few."
            + f" Prefer kind={other!r}."
            * (ratio > 1 and kind not in (other, "clustered"))
        )
    return remarks
