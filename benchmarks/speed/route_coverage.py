"""How often the 95% intervals of route choice cover the true weights. The aim is 92 to 98%."""

import numpy as np

import irl_cvx as irl
from benchmarks.speed.harness import arguments
from benchmarks.speed.route_choice import TRUTH, town


def main() -> None:
    n_samples = 3 if arguments(__doc__, ["all"]).quick else 200
    names, covered = list(TRUTH)[:3], []
    truth = np.array([TRUTH[name] for name in names])
    for seed in range(n_samples):
        links, trips = town(5, 10, 600, names, seed)
        model = irl.Network(links).model(trips, names)
        table = irl.analysis.summary(model, model.solve())
        covered.append((table.lower <= truth) & (truth <= table.upper))
    for name, share in zip(names, np.mean(covered, axis=0), strict=True):
        print(f"{name:<8}{share:.1%} of {n_samples} samples")


if __name__ == "__main__":
    main()
