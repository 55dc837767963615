"""The quick setting of each experiment runs, draws its figure, and shows the paper's effect."""

import pytest


def test_both_methods_close_in(run):
    table = run("grid_convergence").loc[["max-margin", "projection"]]
    assert (table["round 30"] < table["round 5"] / 5).all()


def test_few_trajectories_teach_more_than_copying_does(run):
    table = run("grid_samples")
    assert table.loc["copy where seen", "10"] < table.loc["best policy found", "10"] <= 1 + 1e-6
    assert table.loc["best policy found", "100"] > 0.9
    assert table.loc["copy where seen", "limit"] == pytest.approx(1)


def test_a_driving_style_is_learned(run):
    table = run("highway", [0, 1]).loc["middle-lane"]
    assert (table.loc["learned"] - table.loc["expert"]).abs().max() < 0.05


def test_the_car_rewards_are_recovered(run):
    table = run("mountain_car")
    assert -0.72 <= table.loc["parking", "highest at"] <= -0.32
    assert table.loc["goal", "highest at"] >= 0.5
    assert (table["correlation"] > 0.8).all()


def test_the_corner_is_recovered(run):
    last = run("continuous_square", [0, 1]).loc["normalised"].iloc[-1]
    assert last["highest in the corner"] == 1
    assert last["share of value"] > 0.95


def test_the_lake_is_crossed_without_a_table(run):
    rates = run("frozen_lake", [0, 1])["mean"].loc["states"]
    assert rates.min() >= 0.9 * rates["expert"] > 0


def test_the_default_learns_from_short_runs(run):
    worst = run("demonstrations")["worst"]
    assert worst.filter(like="return").min() > 0.98
    assert worst["error, 2000 runs"] < worst["error, 20 runs"] / 3
