"""``solver=None`` against the best named solver and setting, on each family of the suite."""

import numpy as np
import pandas as pd

import irl_cvx as irl
from benchmarks.speed.harness import arguments
from irl_cvx.compare import Solver, compare_solvers, suite
from irl_cvx.compare.families import suite_objectives

# The size of each family that is large enough to tell solvers apart, yet runs in minutes.
SIZES = {
    "grid": 1024,
    "sparse": 1000,
    "dense": 100,
    "gymnasium": 500,
    "features": 4096,
    "long-horizon": 1024,
}
TIME_LIMIT, MOST_SECONDS_TO_REPEAT = 60.0, 3.0
NAMED = [
    name for name in ("ECOS", "HIGHS", "OSQP", "PIQP", "SCS") if name in irl.available_solvers()
]
NAMED += [
    Solver("CLARABEL", options={"direct_solve_method": method}, label=f"CLARABEL {method}")
    for method in ("qdldl", "faer")
]


def race(problem, objectives):
    """A named solver is stopped once it has clearly lost, and counts as having finished then."""
    first = compare_solvers([problem], objectives, [None], time_limit=TIME_LIMIT, repeats=1).iloc[0]
    if not first["success"]:
        return {"auto": np.inf, "best": first["status"], "ratio": np.inf}
    auto, limit = first["seconds"], 1.2 * first["seconds"] + 0.3
    solvers, repeats = (NAMED, 1) if auto > MOST_SECONDS_TO_REPEAT else ([None, *NAMED], 3)
    runs = compare_solvers([problem], objectives, solvers, time_limit=limit, repeats=repeats)
    times = runs[runs["success"]].set_index("solver")["seconds"].to_dict() | {"none": limit}
    auto, best = times.pop("auto", auto), min(times, key=times.get)
    return {"auto": auto, "best": best, "ratio": auto / times[best]}


def main() -> None:
    options, rows = arguments(__doc__, list(SIZES)), []
    for family in options.only:
        problem = suite(family, quick=options.quick, most_states=SIZES[family])[-1]
        for name, objective in suite_objectives(quick=options.quick).items():
            rows.append(row := {"family": family, **race(problem, {name: objective})})
            figures = f"{row['auto']:7.2f} s, {row['ratio']:5.2f} times {row['best']}"
            print(f"{family:<14}{name:<21}{figures}", flush=True)
    by_family = pd.DataFrame(rows).groupby("family")["ratio"]
    print("\nsolver=None over the best named solver for each objective")
    print(by_family.agg(geometric_mean=lambda r: np.exp(np.log(r).mean()), worst="max").round(2))


if __name__ == "__main__":
    main()
