"""Questions about a fit to noisy choices."""

from irl_cvx.analysis.inference.errors import standard_errors, summary
from irl_cvx.analysis.inference.hypotheses import (
    LikelihoodRatio,
    likelihood_ratio,
    profile_interval,
)
from irl_cvx.analysis.inference.prediction import HeldOut, held_out, split_trajectories
from irl_cvx.analysis.inference.refitting import bootstrap, discount_profile
from irl_cvx.analysis.inference.scenarios import Scenario, what_if
from irl_cvx.analysis.inference.table import Estimates, Summary

__all__ = [
    "Estimates",
    "HeldOut",
    "LikelihoodRatio",
    "Scenario",
    "Summary",
    "bootstrap",
    "discount_profile",
    "held_out",
    "likelihood_ratio",
    "profile_interval",
    "split_trajectories",
    "standard_errors",
    "summary",
    "what_if",
]
