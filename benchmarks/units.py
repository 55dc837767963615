"""Count the wrong answers on small awkward MDPs whose features come in awkward units.

Each problem is solved by every solver, with its features as they are, times 1e6, times 1e-6, and
each in a unit of its own. Run ``python benchmarks/units.py --problems 24``.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

import irl_cvx as irl
from irl_cvx.objectives import L1, Bounded, ExpertOptimal, Margin

SOLVERS = ("CLARABEL", "HIGHS", "PIQP", "ECOS", "SCS")
DISCOUNTS = (0.9, 0.9999, 0.5, 0.99)
FAULTS = ("false verdict", "zero reward", "disagreement")

# Each objective with its constraints, and the power of the features' unit that its value carries.
OBJECTIVES = {
    "margin": (Margin(), [Bounded(1)], 1),
    "margin-l1": ("margin-l1", [], 1),
    "strict-margin": ("strict-margin", [], 1),
    "sampled-margin": ("sampled-margin", [], 1),
    "soft-margin": ("soft-margin", [], 0),
    "feasibility": ("feasibility", [], 0),
    "sparsest": ("sparsest", [], 0),
    "center": ("center", [], 0),
    "least-norm": (-L1(), [ExpertOptimal(), lambda model: Margin() >= 1], -1),
}


def awkward_problem(seed: int) -> tuple[irl.MDP, np.ndarray, np.ndarray]:
    """An MDP with few successors, a twin action and a trap; its features; an optimal policy."""
    random = np.random.default_rng(seed)
    n_states = int(random.integers(4, 9))
    transitions = np.zeros((n_states, 3, n_states))
    for row in transitions.reshape(-1, n_states):
        targets = random.choice(n_states, size=random.integers(1, 4), replace=False)
        row[targets] = random.dirichlet(np.ones(len(targets)))
    transitions[0, 1] = transitions[0, 0]
    if seed % 5 == 4:
        transitions[-1] = np.eye(n_states)[-1]
    mdp = irl.MDP(transitions, DISCOUNTS[seed % len(DISCOUNTS)])
    shape = [None, (n_states, 3), (n_states, 3, 4)][seed % 3]
    features = np.eye(n_states) if shape is None else random.normal(size=shape)
    return mdp, features, mdp.plan(features @ random.normal(size=features.shape[-1])).actions


def outcome(model: irl.Model, name: str, solver: str) -> irl.Result | irl.IRLError:
    try:
        with warnings.catch_warnings(action="ignore", category=irl.IRLWarning):
            return model.solve(*OBJECTIVES[name][:2], solver=solver, time_limit=20)
    except (irl.InfeasibleError, irl.UnboundedError, irl.SolverError) as error:
        return error


def findings(seed: int, name: str, solvers: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The kind and the place of each solve of one problem, and of each disagreement."""
    mdp, features, actions = awkward_problem(seed)
    power = OBJECTIVES[name][2]
    mixed = np.resize([1e3, 1e-3, 1.0], features.shape[-1])
    plain = None
    for label, unit in (("1", 1.0), ("1e6", 1e6), ("1e-6", 1e-6), ("mixed", mixed)):
        model = irl.Model(mdp, actions, features * unit)
        outcomes = {solver: outcome(model, name, solver) for solver in solvers}
        results = {key: each for key, each in outcomes.items() if isinstance(each, irl.Result)}
        plain = plain or list(results.values())
        place = f"problem {seed}, discount {mdp.discount}, {name}, unit {label}"
        for solver, each in outcomes.items():
            if isinstance(each, irl.SolverError):
                yield "solver error", f"{place}: {each}"
            elif isinstance(each, irl.IRLError):
                yield "false verdict" if plain else "answered", f"{place}, {solver}: {each!r}"
            else:
                is_lost = not each.reward.any() and any(one.reward.any() for one in plain)
                yield "zero reward" if is_lost else "answered", f"{place}, {solver}"
        size = np.max(unit) ** power
        values = {
            k: each.value / size for k, each in results.items() if each.optimality == "global"
        }
        # One unit for all features changes the value by a known factor.
        if label != "mixed" and plain and plain[0].optimality == "global":
            values["unit 1"] = plain[0].value
        found = list(values.values())
        if found and np.ptp(found) > 1e-3 * np.abs(found).max() + 1e-5:
            yield "disagreement", f"{place}: {values}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=24)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first problem")
    parser.add_argument("--objectives", nargs="+", default=list(OBJECTIVES), choices=OBJECTIVES)
    parser.add_argument("--solvers", nargs="+", default=SOLVERS)
    options = parser.parse_args()
    solvers = [name for name in options.solvers if name in irl.available_solvers()]
    counts = Counter(dict.fromkeys(("answered", "solver error", *FAULTS), 0))
    for seed in range(options.first, options.first + options.problems):
        for name in options.objectives:
            for kind, place in findings(seed, name, solvers):
                counts[kind] += 1
                if kind != "answered":
                    print(f"{kind}: {place}", flush=True)
    print(", ".join(f"{kind}: {count}" for kind, count in counts.items()))


if __name__ == "__main__":
    main()
