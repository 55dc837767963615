"""Turning the loop's last answer and its terms' reports into a result."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from irl_cvx.errors import DegenerateRewardWarning, InputError
from irl_cvx.mdp import planning
from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.mdp.planning import Plan
from irl_cvx.modeling.answer import Answer, Report
from irl_cvx.modeling.certificate import Certificate, certify
from irl_cvx.modeling.expert_values import ExpertValues
from irl_cvx.modeling.loop import Loop
from irl_cvx.modeling.program import Node
from irl_cvx.modeling.result import Result

if TYPE_CHECKING:
    from irl_cvx.modeling.model import Model

# Past this, a plan may lose the tolerance, which spares it a factorisation or several.
_MOST_STATES_TO_PLAN_EXACTLY = 50_000


def conclude(model: Model, loop: Loop, answer: Answer, notes: Sequence[str]) -> Result:
    """Gather the reports, certify the reward, and give the warnings that are due."""
    program, dispatcher = loop._program, loop._session.dispatcher
    by_node = {node: _report(model, node, answer) for node in program.nodes.values()}
    caveats = answer._caveats()
    proposals = ((node, weights) for node, report in by_node.items() for weights in report.weights)
    # A term that commits states only a relaxation, so its constraints cannot vet other weights.
    committed = {n for n in by_node if n.term.commits and not isinstance(n.term, ExpertValues)}
    for node, proposal in proposals:
        if committed <= {node} and answer._adopt_proposal(proposal, node.constraints):
            by_node |= {
                other: _report(model, other, answer) for other in by_node if other is not node
            }
            break
    values = {node: _value(node, by_node, answer) for node in by_node}
    reports = [report for node in by_node for report in (by_node[node], *node.reports)] + caveats
    began_check = dispatcher.elapsed
    weights = answer.evaluate(model.weights)
    policy, certificate = _check(model, weights, reports, dispatcher.tolerance)

    due = [warning for report in reports for warning in report.warnings]
    if certificate.degenerate:
        due.append(_degenerate_warning(model, weights, reports))
    for warning in due:
        warnings.warn(warning, stacklevel=3)
    attempts = dispatcher.attempts
    return Result(
        reward=model.features.reward(weights),
        weights=weights,
        policy=policy,
        value=values[program.root],
        terms={str(node.term): value for node, value in values.items() if node.is_a_value},
        objective=str(loop.objective),
        constraints=tuple(str(constraint) for constraint in loop.constraints),
        solver=answer.solver,
        optimality="local" if any(report.is_local for report in reports) else "global",
        certificate=certificate,
        history=tuple(loop.history),
        attempts=tuple(attempts),
        details=_merged(report.details for report in reports),
        timings={
            "compile": sum(attempt.compile_seconds for attempt in attempts),
            "solve": sum(attempt.solve_seconds for attempt in attempts),
            "certificate": dispatcher.elapsed - began_check,
            "total": dispatcher.elapsed,
        },
        headline=tuple(line for report in reports for line in report.headline),
        notes=(
            *notes,
            *(line for report in reports for line in report.notes),
            *model.mdp.notes,
            *map(str, due),
        ),
        expert_counts=model.mdp.spread(model.expert.counts),
        available=model.mdp.available,
        state_labels=model.mdp.state_labels,
        action_labels=model.mdp.action_labels,
        _feature_names=None if model.features.is_free else model.features.names,
        grid=model.mdp.grid,
        _fingerprint=model.fingerprint,
    )


def _report(model: Model, node: Node, answer: Answer) -> Report:
    report = node.term.report(model, node.state, answer) or Report()
    return replace(report, degenerate_cause=report.degenerate_cause or node.term.when_degenerate)


def _value(node: Node, reports: dict[Node, Report], answer: Answer) -> float:
    reported = reports[node].value
    if reported is not None:
        return float(reported)
    if node.parts or node.expression is None:
        return float(sum(weight * _value(part, reports, answer) for weight, part in node.parts))
    return float(answer.evaluate(node.expression).item())


def _check(
    model: Model, weights: Floats, reports: list[Report], tolerance: float
) -> tuple[Floats, Certificate]:
    learner = next((report for report in reports if report.policy is not None), None)
    plan = _plan(model, weights, tolerance, is_needed=learner is None)
    certificate = certify(model, weights, plan, tolerance)
    figures = _merged(report.figures for report in reports)
    distance = figures.pop("distance", None)  # a term's own estimate, where there is no table
    policy = learner.policy if learner else plan and plan.policy
    assert isinstance(policy, np.ndarray)
    if learner and learner.matches_features and model.mdp.has_table:
        mu = model.mdp.feature_expectations(policy, model.features, start=model.expert.start)
        distance = float(np.linalg.norm(model.expert_features - mu))
    return policy, replace(certificate, distance=distance, figures=figures)


def _plan(model: Model, weights: Floats, tolerance: float, *, is_needed: bool) -> Plan | None:
    mdp = model.mdp
    # Where the expert was given as a policy, its values are usually the optimal ones already.
    has_guess = mdp.has_table and model.expert.kind == "policy" and is_needed
    guess = model.values_for(weights) if has_guess and model.expert.is_complete else None
    is_huge = guess is not None and mdp.n_states > _MOST_STATES_TO_PLAN_EXACTLY
    loss = tolerance * largest(guess) if is_huge else None
    try:
        payoffs = mdp.payoffs(model.features.reward(weights))
        return planning.plan(mdp, *payoffs, tolerance=loss or None, guess=guess)
    except InputError:  # there is no table, or at a discount of 1 a loop pays for ever
        if is_needed:
            raise
        return None


def _merged(mappings: Any) -> dict[str, Any]:
    """Earlier terms are further out in the problem, so their entries win."""
    return {key: value for mapping in reversed(list(mappings)) for key, value in mapping.items()}


def _degenerate_warning(model: Model, weights: Floats, reports: list[Report]) -> Warning:
    causes = [report.degenerate_cause for report in reports if report.degenerate_cause]
    if model.mdp.n_pairs == np.count_nonzero(~model.mdp.is_terminal):
        cause = "No state offers two actions, so there is nothing to learn."
    elif model.mdp.discount == 0 and model.features.on_states:
        cause = (
            "At a discount of 0 a reward on states cannot depend on what is done. Use "
            "features='actions', or a discount above 0."
        )
    elif causes:
        cause = causes[0]
    else:
        cause = (
            "Nothing in the problem favours a reward that tells actions apart, or a penalty "
            "outweighs what does. Add Margin(), lower the penalty, or use Feasibility()."
        )
    what = "degenerate" if model.features.reward(weights).any() else "zero"
    return DegenerateRewardWarning(f"The reward is {what}: every policy is optimal for it. {cause}")
