"""What the choices, the equalities and the penalties say about the weights, near a maximum."""

from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy.linalg import null_space

from irl_cvx.analysis.inference.prediction import require_own
from irl_cvx.errors import InputError
from irl_cvx.evidence.likelihood import Fit
from irl_cvx.mdp.arrays import Floats, Mask, Sparse, row_sums
from irl_cvx.methods.surroundings import MOST_FEATURES
from irl_cvx.model import Model
from irl_cvx.result import Result

Kind: TypeAlias = Literal["opg", "hessian", "sandwich", "clustered"]

_MOST_SCORES = 200_000_000
_FARTHEST_FROM_MAXIMUM = 0.05  # in standard errors
_WIDE_RATIO = 1.5
_FEWEST_UNITS_TO_COMPARE = 10


class Information:
    """The curvature and the scores of a fit, along the steps that its equalities allow.

    Attributes
    ----------
    basis : ndarray, shape (k, d)
        The allowed steps that the choices or a penalty can tell apart.
    loose : ndarray, shape (k, m)
        The allowed steps that nothing tells apart.
    is_loose : ndarray of bool, shape (k,)
        The weights that those move.
    n_equalities : int
        How many are independent.
    has_penalty : bool
    """

    def __init__(self, model: Model, result: Result) -> None:
        self._fit = fit = _fit(model, result)
        self._likelihood = likelihood = model.likelihood
        sizes, details = likelihood.sizes, result.details
        ridge = result.certificate.figures.get("penalty", 0.0) * sizes**2
        slope = ridge * result.weights + details.get("penalty_gradient", 0.0)
        bend = np.diag(ridge) + details.get("penalty_hessian", 0.0)
        self.has_penalty = bool(bend.any() or slope.any())

        # Ranks are judged with each weight in the unit of its feature.
        held = _row_space(details.get("equalities", np.zeros((0, len(sizes)))) / sizes)
        loose = np.linalg.qr(likelihood.invisible(fit, likelihood.is_watched) * sizes[:, None])[0]
        if loose.size:
            resisting = np.vstack([held, _row_space(bend / sizes / sizes[:, None])])
            _, strengths, axes = np.linalg.svd(resisting @ loose)
            loose = loose @ axes[np.count_nonzero(strengths > 1e-7) :].T
        basis = null_space(np.vstack([held, loose.T]))
        basis[np.linalg.norm(basis, axis=1) < 1e-12] = 0.0  # a pinned weight has no error at all
        self.basis, self.loose = basis / sizes[:, None], loose / sizes[:, None]
        self.is_loose: Mask = np.linalg.norm(loose, axis=1) > 1e-6
        self.n_equalities = len(held)
        self._scores, self._bend = fit.scores @ self.basis, self.basis.T @ bend @ self.basis

        ascent = fit.surprise @ self._scores - slope @ self.basis
        distance = np.linalg.norm(ascent @ self._inverse_root(fit.expected_counts, "expected"))
        if distance > _FARTHEST_FROM_MAXIMUM:
            raise InputError(
                "Standard errors need weights that maximise the likelihood under linear equalities "
                "and smooth penalties (sum_squares, square, quad_form or L2), but another "
                "constraint, penalty or objective holds these elsewhere. Use analysis.bootstrap."
            )

    def root(self, kind: Kind) -> Floats:
        """A matrix R, of shape (k, d), with ``covariance = R R'`` apart from the `loose` steps."""
        if kind in ("opg", "hessian"):
            per_outcome = self._likelihood.counts if kind == "opg" else self._fit.flow
            return np.asarray(self.basis @ self._inverse_root(per_outcome, kind))
        draws = self._draws(kind)
        strengths, axes = np.linalg.eigh(draws.T @ draws)
        return np.asarray(self._bread @ axes * np.sqrt(strengths.clip(0)))

    @cached_property
    def units(self) -> Sparse | None:
        """The counts of each trajectory that made a choice, if they are known."""
        units = self._likelihood.by_unit()
        return None if units is None else units[np.flatnonzero(row_sums(units))]

    def disagreement(self) -> tuple[Kind, int, float] | None:
        """The kind and the weight whose error is furthest from the Hessian's, and their ratio.

        If the model is right, all kinds estimate the same thing. It is None unless some ratio is
        both wide and more than the noise in those estimates explains.
        """
        try:
            plain, bread = np.sum(self.root("hessian") ** 2, axis=1), self._bread
        except InputError:
            return None
        judged = np.flatnonzero((plain > 0) & ~self.is_loose)
        plain, bread = plain[judged], bread[judged]
        from_penalty = np.sum(bread @ self._bend * bread, axis=1)  # which `plain` includes
        counts = self._likelihood.counts
        pulls: dict[Kind, tuple[Floats, Floats]] = {"sandwich": (self._scores, counts)}
        n_units = 0 if self.units is None else self.units.shape[0]
        if n_units >= _FEWEST_UNITS_TO_COMPARE and n_units * bread.shape[1] <= _MOST_SCORES:
            pulls["clustered"] = self._draws("clustered"), np.ones(n_units)
        found, widest = None, 2 * np.log(_WIDE_RATIO)
        for kind, (draws, repeats) in pulls.items():
            squares = (draws @ bread.T) ** 2
            robust = np.maximum(repeats @ squares + from_penalty, 1e-12 * plain)
            gaps, noise = np.abs(np.log(robust / plain)), np.sqrt(repeats @ squares**2) / robust
            gaps[gaps <= 3 * noise] = 0.0
            if gaps.max(initial=0.0) > widest:
                at, widest = int(gaps.argmax()), gaps.max()
                found = kind, int(judged[at]), float(np.sqrt(robust[at] / plain[at]))
        return found

    @cached_property
    def _bread(self) -> Floats:
        """How the weights answer a change in the summed score."""
        root = self._inverse_root(self._fit.flow, "hessian")
        return np.asarray(self.basis @ root @ root.T)

    def _draws(self, kind: Kind) -> Floats:
        """Rows whose summed outer product estimates the variance of the summed score."""
        if kind == "sandwich":
            return np.asarray(np.sqrt(self._likelihood.counts)[:, None] * self._scores)
        if self.units is None or (n_units := self.units.shape[0]) < 2:
            raise InputError(
                "Clustered errors need two or more trajectories, and to know the trajectory of "
                "every choice, which counts do not say. Give trajectories, or use kind='sandwich'."
            )
        if n_units * self.basis.shape[1] > _MOST_SCORES:
            raise InputError(
                f"Clustered errors take at most {_MOST_SCORES:,} features times trajectories."
            )
        sums = self.units @ self._scores
        return np.asarray((sums - sums.mean(axis=0)) * np.sqrt(n_units / (n_units - 1)))

    def _inverse_root(self, per_outcome: Floats, name: str) -> Floats:
        strengths, axes = np.linalg.eigh((self._scores.T * per_outcome) @ self._scores + self._bend)
        if len(strengths) and strengths[0] <= 1e-14 * strengths[-1]:
            raise InputError(
                f"The {name} information is not positive definite, so it gives no standard "
                "errors. Use fewer features, another kind, or analysis.bootstrap."
            )
        return np.asarray(axes / np.sqrt(strengths))


def require_sample(model: Model, who: str) -> None:
    """Raise `InputError` unless the numbers of choices are known, and the scores fit in memory."""
    if not all(part.evidence.is_sample for part in model.parts):
        raise InputError(
            f"{who} need to know how many choices were seen, which a policy does not say. Give "
            "trajectories or counts."
        )
    n_features = model.features.n_features
    if n_features > MOST_FEATURES or n_features * len(model.likelihood.counts) > _MOST_SCORES:
        raise InputError(
            f"{who} take at most {MOST_FEATURES:,} features, and {_MOST_SCORES:,} features times "
            "pairs. Use analysis.bootstrap."
        )


def _fit(model: Model, result: Result) -> Fit:
    figures = result.certificate.figures
    if "log_likelihood" not in figures:
        raise InputError(
            f"Standard errors need a fit by Likelihood(), not by {result.objective}. For any "
            "objective, use analysis.bootstrap."
        )
    require_sample(model, "Standard errors")
    if not figures.get("converged") or "agreement" in figures:
        is_planned = figures.get("converged")
        why = "has a penalty that alone sets an optimal expert's scale"
        raise InputError(
            "Standard errors need a maximum of the likelihood, but this fit "
            f"{why if is_planned else 'did not converge'}. Use fewer features, or "
            "analysis.bootstrap with a penalty."
        )
    require_own(model, result)
    fit = model.likelihood.at(result.weights)
    if not np.isclose(fit.log_likelihood, figures["log_likelihood"], rtol=1e-9, atol=1e-6):
        raise InputError("This result belongs to another model. Pass the one that was solved.")
    return fit


def _row_space(rows: Floats) -> Floats:
    """Orthonormal rows with the same span, however the given ones are scaled."""
    lengths = np.linalg.norm(rows, axis=1)
    kept = lengths > 0
    _, strengths, axes = np.linalg.svd(rows[kept] / lengths[kept, None], full_matrices=False)
    return np.asarray(axes[strengths > 1e-9])
