"""``irl-cvx demo``: one gridworld, three objectives."""

import numpy as np
from rich.console import Console
from rich.text import Text

from irl_cvx import Grid, Model
from irl_cvx.cli import inputs
from irl_cvx.display.results import verdict
from irl_cvx.mdp.arrays import Floats, largest

_ARROWS = "^>v<"


def demo(solver: inputs.Solver = None) -> None:
    """Recover a gridworld's reward with three objectives, and check each answer."""
    from irl_cvx.objectives import Feasibility, MarginL1, MaxMargin
    from irl_cvx.worlds import klein_gridworld

    world = klein_gridworld()
    model, grid = Model(world.mdp, world.expert), world.mdp.grid
    assert grid is not None
    experts_return = world.true_return(world.expert.policy)
    results = {
        "Margin + L1 (Ng and Russell)": model.solve(MarginL1(), solver=solver),
        "Max-margin (Abbeel and Ng)": model.solve(MaxMargin(), solver=solver),
        "Feasibility on M (Klein, Geist and Pietquin)": model.solve(Feasibility(), solver=solver),
    }
    console = Console(highlight=False, markup=False, soft_wrap=True)
    console.print("The true reward, which the objectives never see, and the expert", style="bold")
    console.print(_picture(grid, world.reward, world.expert.policy))
    for title, result in results.items():
        console.print(f"\n{title}: {result.objective} on {result.solver}", style="bold")
        console.print(_picture(grid, result.reward, result.policy))
        console.print(" ".join(verdict(result)))
        share = world.true_return(result.policy) / experts_return
        console.print(f"Its policy earns {share:.1%} of the expert's true return.")


def _picture(grid: Grid, reward: Floats, policy: Floats) -> Text:
    """The reward, coloured by sign, beside the policy's likeliest actions."""
    lines = []
    for states in grid.cells:
        line = Text()
        for value in reward[states]:
            is_zero = abs(value) < 0.005 * largest(reward)
            style = "dim" if is_zero else "green" if value > 0 else "red"
            line.append(f"{'.':>7}" if is_zero else f"{value:7.2f}", style=style)
        lines.append(
            line.append("     " + " ".join(_ARROWS[a] for a in np.argmax(policy[states], axis=1)))
        )
    return Text("\n").join(lines)
