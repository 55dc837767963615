"""``irl-cvx act``: from evidence and a changed MDP to a policy with its guarantee."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from irl_cvx import Expert, InputError, Model, analysis, read_expert, read_mdp
from irl_cvx.cli import inputs
from irl_cvx.cli.outputs import (
    by_label,
    print_json,
    print_lines,
    require_writable,
    shortened,
)
from irl_cvx.display.results import MOST_ROWS
from irl_cvx.mdp.arrays import require_number, require_one_of
from irl_cvx.mdp.process import MDP
from irl_cvx.objectives import Bounded, CVaR, Mean, MinimaxRegret, WorstCase
from irl_cvx.policy_model import PolicyModel
from irl_cvx.tables import write_table
from irl_cvx.tables.writing import SUFFIXES

_PROMISES = {
    "worst-case": "Under every reward that fits, the policy's {what} is at least {value:.6g}.",
    "cvar": "Over the worst {tail:.3g}% of {n:,} rewards drawn, its mean {what} is {value:.6g}.",
    "mean": "Over {n:,} rewards drawn, its mean {what} is {value:.6g}.",
    "minimax-regret": "Under each of {n:,} rewards drawn, it is within {regret:.6g} of the best.",
}


@inputs.spread
def act(
    tables: inputs.Tables,
    *,
    world: Annotated[
        Path | None, typer.Option(help="The transitions to act in. By default, the expert's.")
    ] = None,
    world_features: Annotated[
        Path | None, typer.Option(help="That world's features, if they need another table.")
    ] = None,
    objective: Annotated[
        str, typer.Option(metavar="NAME", help=f"One of {', '.join(_PROMISES)}.")
    ] = "worst-case",
    baseline: Annotated[
        str,
        typer.Option(
            metavar="FILE|expert|none", help="A policy to do better than, in the world acted in."
        ),
    ] = "expert",
    known: Annotated[
        list[str] | None,
        typer.Option(
            "--weight",
            metavar="NAME=LOW[:HIGH]",
            help="What is known of a weight. All lie between -1 and 1.",
        ),
    ] = None,
    n_draws: Annotated[int, typer.Option("--draws", min=1, help="Rewards to draw.")] = 500,
    alpha: Annotated[float, typer.Option(min=0, max=1, help="The level of cvar.")] = 0.95,
    seed: Annotated[int, typer.Option(min=0, help="For the draws.")] = 0,
    solver: inputs.Solver = None,
    output: Annotated[Path | None, typer.Option(help="Write the policy as a table.")] = None,
    as_json: inputs.AsJson = False,
) -> None:
    """Find a policy that does well whichever reward explains the expert."""
    require_one_of("--objective", objective, _PROMISES)
    sources = (*tables.paths, world, world_features, baseline)
    require_writable(output, "--output", SUFFIXES, sources)
    # The set of rewards does not depend on the start.
    model = (replace(tables, start=None) if world else tables).model()
    mdp, basis = model.mdp, model.features
    if world is not None:
        mdp = read_mdp(world, tables.discount, start=tables.start, **tables.saved("transitions"))
    if world or world_features:
        named = str(world_features or tables.features or "states")
        basis = replace(tables, features=named).basis(mdp)
    acting = PolicyModel(mdp, basis)
    acting.order_of(model.features.names)

    to_beat = None
    if baseline == "expert" and objective != "minimax-regret":
        to_beat = _same_choices(model.expert, acting)
    elif baseline not in ("expert", "none"):
        if objective == "minimax-regret":
            raise InputError("minimax-regret takes no --baseline: it compares with the best.")
        to_beat = read_expert(baseline, mdp, **tables.saved("expert"))
    rewards = analysis.RewardSet(model, [Bounded(1), *_limits(model, known)], solver=solver)
    with redirect_stdout(sys.stderr):  # SCS prints warnings, which would spoil the JSON
        goal = WorstCase(rewards, baseline=to_beat)
        if objective != "worst-case":
            draws = rewards.sample(n_draws, seed=seed).to_frame()
            goal = {
                "cvar": CVaR(draws, alpha, baseline=to_beat),
                "mean": Mean(draws, baseline=to_beat),
                "minimax-regret": MinimaxRegret(draws),
            }[objective]
        result = acting.solve(goal, solver=solver)

    value, what = round(result.value, 7) + 0.0, "gain over the baseline" if to_beat else "return"
    figures = {"value": value, "regret": 0.0 - value, "n": n_draws, "tail": 100 * (1 - alpha)}
    guarantee = _PROMISES[objective].format(what=what, **figures)
    notes = ["This assumes that the expert is optimal.", *model.mdp.notes, *result.notes]
    notes, table = list(dict.fromkeys(notes)), result.to_frame()
    if as_json:
        choices = by_label(result, result.policy, result.policy)
        policy = {state: own for state, own in choices.items() if own}
        found = {"objective": objective, "value": result.value, "guarantee": guarantee}
        print_json(found | {"optimality": result.optimality, "notes": notes, "policy": policy})
    else:
        text = table.head(MOST_ROWS).to_string(index=False, float_format="{:.4g}".format)
        rows = shortened(text.split("\n"), len(table), "--output writes")
        print_lines([guarantee, *notes, "", *rows])
    if output is not None:
        write_table(table, output)


def _same_choices(expert: Expert, acting: PolicyModel) -> Expert:
    """The expert's choices in the world to act in, whose table may list them in another order."""
    import pandas as pd

    seen: MDP = expert.mdp
    table = pd.DataFrame(expert.policy, list(seen.state_labels), list(seen.action_labels))
    try:
        same = Expert.from_policy(acting.mdp, table)
        acting.gain_over(same)
    except InputError as error:
        raise InputError(
            f"The expert cannot be the baseline in this world. {error} Or give --baseline a "
            "policy table, or none."
        ) from error
    return same


def _limits(model: Model, known: Sequence[str] | None) -> list[Any]:
    limits = []
    for name, text in inputs.assignments(known, "--weight").items():
        ends = [inputs.literal(end) for end in text.split(":", 1)]
        require_number(f"--weight {name}", ends[0], least=-1, most=1)
        require_number(f"The upper end of --weight {name}", ends[-1], least=ends[0], most=1)
        limits += [model.weight(name) >= ends[0], model.weight(name) <= ends[-1]]
    return limits
