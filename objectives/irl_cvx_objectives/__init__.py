"""The built-in objectives of irl_cvx, written with its public names alone."""

from irl_cvx.methods import QLearning
from irl_cvx_objectives.apprenticeship_lp import ApprenticeshipLP
from irl_cvx_objectives.cautious import CVaR, Mean, MinimaxRegret, WorstCase
from irl_cvx_objectives.center import Center
from irl_cvx_objectives.expert_optimal import ExpertOptimal
from irl_cvx_objectives.feasibility import Feasibility
from irl_cvx_objectives.likelihood import Likelihood
from irl_cvx_objectives.m_set import MSet
from irl_cvx_objectives.margin import Margin, WorstMargin
from irl_cvx_objectives.margin_l1 import MarginL1
from irl_cvx_objectives.max_causal_entropy import MaxCausalEntropy
from irl_cvx_objectives.max_margin import MaxMargin
from irl_cvx_objectives.max_margin_planning import MaxMarginPlanning
from irl_cvx_objectives.penalties import L1, L2, Bounded, TotalVariation
from irl_cvx_objectives.projection import Projection
from irl_cvx_objectives.sample_bound import trajectories_needed
from irl_cvx_objectives.sampled_margin import SampledMargin
from irl_cvx_objectives.soft_margin import SoftMargin
from irl_cvx_objectives.sparsest import Sparsest
from irl_cvx_objectives.strict_margin import StrictMargin
from irl_cvx_objectives.trajectory_margin import TrajectoryMargin

__all__ = [
    "L1",
    "L2",
    "ApprenticeshipLP",
    "Bounded",
    "CVaR",
    "Center",
    "ExpertOptimal",
    "Feasibility",
    "Likelihood",
    "MSet",
    "Margin",
    "MarginL1",
    "MaxCausalEntropy",
    "MaxMargin",
    "MaxMarginPlanning",
    "Mean",
    "MinimaxRegret",
    "Projection",
    "QLearning",
    "SampledMargin",
    "SoftMargin",
    "Sparsest",
    "StrictMargin",
    "TotalVariation",
    "TrajectoryMargin",
    "WorstCase",
    "WorstMargin",
    "trajectories_needed",
]
