"""The example plugin's objective, which asks for row generation, against MarginL1."""

from functools import partial

from benchmarks.speed import problems
from benchmarks.speed.harness import arguments, measure, show
from docs.example_plugin.visited_margin import visited_margin
from irl_cvx.objectives import MarginL1

L1 = 1.05


def outcome(problem, objective):
    result = problems.solve(problem, objective)
    return f"violation {result.certificate.violation:.1e}, {len(result.history)} rounds"


def main() -> None:
    side = 16 if arguments(__doc__, ["rows"]).quick else 128
    for seed in range(3):
        problem = problems.plain(problems.block_grid(side, seed))
        plugin, built_in = (
            measure(str(objective), partial(outcome, problem, objective), repeats=3)
            for objective in (visited_margin(l1=L1), MarginL1(L1))
        )
        show(f"{side**2:,} states, 64 features, seed {seed}", plugin, [built_in], str)


if __name__ == "__main__":
    main()
