"""Standard errors of maximum-likelihood weights."""

import warnings
from typing import Literal

import numpy as np

from irl_cvx.analysis.inference.prediction import require_own
from irl_cvx.errors import CollinearFeaturesWarning, InputError
from irl_cvx.evidence.likelihood import Fit
from irl_cvx.mdp.arrays import Floats, listing
from irl_cvx.model import Model
from irl_cvx.result import Result

_MOST_FEATURES = 2000
_MOST_SCORES = 200_000_000
_FARTHEST_FROM_MAXIMUM = 0.05  # in standard errors


def standard_errors(
    model: Model, result: Result, kind: Literal["opg", "hessian"] = "opg"
) -> Floats:
    """The weights' standard errors: the root of the diagonal of the inverse information.

    They take the transitions and the discount as known, and each choice as an independent draw
    given its state.

    Parameters
    ----------
    model : Model
    result : Result
        Of ``model.solve(Likelihood())``.
    kind : {"opg", "hessian"}
        The information is the summed outer product of the scores, as in Rust (1987), or minus
        the Hessian of the log-likelihood.

    Returns
    -------
    ndarray, shape (k,)
        Infinite, with a `CollinearFeaturesWarning`, for weights that the choices do not fix.

    Raises
    ------
    InputError
        If the expert is no sample, or the weights are not at an unconstrained maximum.
    """
    if kind not in ("opg", "hessian"):
        raise InputError(f"kind must be 'opg' or 'hessian', not {kind!r}.")
    fit, likelihood = _fit(model, result), model.likelihood
    invisible, sizes = likelihood.invisible(fit, likelihood.is_watched), likelihood.sizes
    basis = np.linalg.qr(invisible * sizes[:, None], mode="complete")[0][:, invisible.shape[1] :]
    scores = fit.scores / sizes @ basis

    def spread(per_pair: Floats, right: Floats) -> Floats:
        """``right' information^-1 right``, column by column."""
        strengths, axes = np.linalg.eigh((scores.T * per_pair) @ scores)
        if len(strengths) and strengths[0] <= 1e-14 * strengths[-1]:
            raise InputError(
                f"The {kind} information is not positive definite, so it gives no standard "
                "errors. Use fewer features, the other kind, or analysis.bootstrap."
            )
        return np.asarray((1 / strengths) @ (axes.T @ right) ** 2)

    if spread(fit.expected_counts, fit.surprise @ scores) > _FARTHEST_FROM_MAXIMUM**2:
        raise InputError(
            "Standard errors need the weights that maximise the likelihood, but a constraint, a "
            "penalty or another objective holds these elsewhere. Use analysis.bootstrap."
        )
    errors = np.sqrt(spread(likelihood.counts if kind == "opg" else fit.flow, basis.T)) / sizes
    loose = likelihood.involved(invisible)
    if loose.any():
        names = listing([repr(model.features.names[i]) for i in np.flatnonzero(loose)])
        message = (
            f"The choices do not fix the weights of {names}: some combination of these features "
            f"changes no choice. Drop {invisible.shape[1]:,} of them."
        )
        warnings.warn(CollinearFeaturesWarning(message), stacklevel=2)
    return np.where(loose, np.inf, errors)


def _fit(model: Model, result: Result) -> Fit:
    figures, n_features = result.certificate.figures, model.features.n_features
    if "log_likelihood" not in figures:
        raise InputError(
            f"Standard errors need a fit by Likelihood(), not by {result.objective}. For any "
            "objective, use analysis.bootstrap."
        )
    if not all(part.evidence.is_sample for part in model.parts):
        raise InputError(
            "Standard errors need to know how many choices were seen, which a policy does not "
            "say. Give trajectories or counts."
        )
    if not figures.get("converged") or figures.get("penalty"):
        why = "has a penalty" if figures.get("converged") else "did not converge"
        raise InputError(
            f"Standard errors need a maximum of the likelihood, but this fit {why}. Use fewer "
            "features, or analysis.bootstrap with a penalty."
        )
    if n_features > _MOST_FEATURES or n_features * model.mdp.n_pairs > _MOST_SCORES:
        raise InputError(
            f"Standard errors take at most {_MOST_FEATURES:,} features, and {_MOST_SCORES:,} "
            "features times pairs. Use analysis.bootstrap."
        )
    require_own(model, result)
    fit = model.likelihood.at(result.weights)
    if not np.isclose(fit.log_likelihood, figures["log_likelihood"], rtol=1e-9, atol=1e-6):
        raise InputError("This result belongs to another model. Pass the one that was solved.")
    return fit
