"""What remembering one state adds on the mice of Rosenberg, Zhang, Perona and Meister (2021)."""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

import irl_cvx as irl
from irl_cvx import analysis
from irl_cvx.objectives import Likelihood


def scores(folder, kinds):
    listed = irl.read_mdp(folder / "transitions.csv", 0.95)
    mice = irl.read_expert(folder / "demonstrations.csv", listed)
    training, aside = analysis.split_trajectories(mice, share=0.2, seed=0)
    mdp = irl.mask_unused_actions(listed, training)
    for features in kinds:
        model = irl.Model(mdp, training, features, memory=1)
        result = model.solve(Likelihood(penalty=0.01))
        score, figures = analysis.held_out(model, result, aside), result.certificate.figures
        bits = model.likelihood.n_choices * np.log(2)
        yield {
            "features": features,
            "fitted": figures["log_likelihood"] / bits,
            "counting": figures["counting_log_likelihood"] / bits,
            "held_out": score.fitted,
            "held_out_counting": score.counting,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = os.environ.get("IRL_CVX_DATA")
    parser.add_argument("--data", type=Path, default=default, required=not default)
    parser.add_argument("--quick", action="store_true", help="a reward on actions only")
    options = parser.parse_args()
    kinds = ["actions"] if options.quick else ["states", "actions"]
    print(pd.DataFrame(scores(options.data / "mouse", kinds)).round(4).to_string(index=False))


if __name__ == "__main__":
    main()
