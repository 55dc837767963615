"""`irl-cvx fit` with no objective, on the data that people have."""

import json

import numpy as np
import pytest

import irl_cvx as irl
from docs.record_lake import record
from irl_cvx.cli import main


def fitted(capsys, *arguments):
    assert main(["fit", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_log_from_gymnasium_gives_a_reward_worth_planning_on(tmp_path, capsys):
    record().to_csv(tmp_path / "log.csv", index=False)
    reward = fitted(capsys, tmp_path / "log.csv", "--discount", 0.95)["reward"]
    world = irl.worlds.from_gymnasium("FrozenLake-v1", 0.95)
    policy = world.mdp.plan(np.array([reward[str(state)] for state in range(16)])).policy
    assert world.true_return(policy) >= 0.9 * world.true_return(world.expert.policy)


def test_the_buses_give_rusts_weights(data, capsys):
    moves, runs, features = (
        data / "buses" / f"{n}.csv" for n in ("transitions", "demonstrations", "features")
    )
    found = fitted(capsys, moves, runs, "--features", features, "--discount", 0.9999)
    assert list(found["weights"].values()) == pytest.approx([10.0750, 2.2930], abs=5e-4)


def test_a_parameter_of_max_margin_still_finds_it(tmp_path, capsys):
    (tmp_path / "moves.csv").write_text("state,action,next_state\n0,a,0\n0,b,1\n1,a,0\n1,b,1\n")
    (tmp_path / "runs.csv").write_text("trajectory,state,action\n0,0,b\n0,1,b\n0,1,b\n")
    tables = tmp_path / "moves.csv", tmp_path / "runs.csv", "--discount", 0.9
    assert fitted(capsys, *tables, "--set", "epsilon=0.1")["objective"] == "MaxMargin(epsilon=0.1)"
