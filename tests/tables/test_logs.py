from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import irl_cvx as irl
from irl_cvx import InputError, IRLWarning, read_expert, read_features, read_mdp

HEAD = "state,action,next_state"
GOAL, LIMIT = 4, 6


@pytest.fixture(scope="module")
def log():
    """Slippery walks on 0 to 4, which end at 4 or are cut off after six steps."""
    random, rows = np.random.default_rng(0), []
    for run in range(300):
        state = 0
        for step in range(LIMIT):
            action = int(random.random() < 0.7)
            reached = max(0, state + (2 * action - 1) * int(random.random() < 0.8))
            rows.append((run, step, state, action, reached, reached == GOAL, step == LIMIT - 1))
            state = reached
            if state == GOAL:
                break
    names = ["trajectory", "step", *HEAD.split(","), "terminated", "truncated"]
    return pd.DataFrame(rows, columns=names)


def with_done(log):
    return log.assign(done=log["terminated"] | log["truncated"])


def assert_counts(mdp, log):
    expected = np.zeros((5, 2, 5))
    for move, count in Counter(zip(*(log[name] for name in HEAD.split(",")), strict=True)).items():
        expected[move] = count
    assert_allclose(mdp.to_array()[:GOAL], expected[:GOAL] / expected[:GOAL].sum(2, keepdims=True))
    assert not mdp.ending.toarray()[:, :GOAL].any()


def assert_runs(expert, log):
    runs = [run for _, run in log.groupby("trajectory")]
    states = [[*run["state"], run["next_state"].iloc[-1]] for run in runs]
    assert_array_equal(expert.trajectories.lengths, list(map(len, states)))
    assert_array_equal(expert.trajectories.states, np.concatenate(states))
    assert_array_equal(expert.trajectories.actions, [a for r in runs for a in (*r["action"], -1)])
    assert_array_equal(expert.ended, [run[-1] == GOAL for run in states])


FORMS = {
    "whole": lambda log: log,
    "shuffled": lambda log: log.sample(frac=1, random_state=0),
    "flags alone": lambda log: log.drop(columns=["trajectory", "step"]),
    "steps that restart": lambda log: log.drop(columns=["trajectory", "truncated"]),
    "one clock": lambda log: log.drop(columns="trajectory").assign(step=log.index)[::-1],
    "one name for all runs": lambda log: log.drop(columns="step").assign(trajectory="mouse"),
    "done and truncated": lambda log: with_done(log).drop(columns="terminated"),
    "done and terminated": lambda log: with_done(log)[[*HEAD.split(","), "done", "terminated"]],
}


@pytest.mark.parametrize("form", FORMS)
def test_one_log_gives_the_mdp_and_the_expert(log, saved, form):
    path = saved(FORMS[form](log).to_csv(index=False))
    mdp = read_mdp(path, 0.9)
    assert_counts(mdp, log)
    assert_runs(read_expert(path, mdp), log)
    assert f"counted from {len(log):,} steps" in mdp.notes[0]


def test_done_at_a_time_limit_is_no_ending(log):
    table = with_done(log)[[*HEAD.split(","), "done"]]
    with pytest.warns(IRLWarning, match="'done' was read as a time limit.* of 6 steps"):
        mdp = read_mdp(table, 0.9)
    assert_counts(mdp, log)
    assert_runs(read_expert(table, mdp), log)


def test_done_that_only_ends_needs_no_word(log):
    assert_counts(read_mdp(log.drop(columns="truncated"), 0.9, columns={"done": "terminated"}), log)


def test_done_at_any_time_is_a_chance_to_end(saved):
    path = saved(f"{HEAD},done\n0,a,0,1\n0,a,0,0\n0,a,0,1\n0,b,0,0\n0,b,0,0\n0,a,0,1\n")
    with pytest.warns(IRLWarning, match="line 2: .*ending by chance"):
        assert_allclose(read_mdp(path, 0.9).ending.toarray(), [[0.75], [0]])
    assert read_mdp(path, 0.9, columns={"truncated": "done"}).ending.nnz == 0


def test_a_bare_log_breaks_where_rows_do_not_follow_on(saved):
    path = saved(f"{HEAD}\n0,a,1\n1,a,0\n0,a,0\n1,b,1\n1,a,0\n")
    mdp = read_mdp(path, 0.9)
    assert_allclose(mdp.continuing.toarray(), [[0.5, 0.5], [1, 0], [0, 1]])
    expert = read_expert(path, mdp)
    assert_array_equal(expert.trajectories.lengths, [4, 3])
    assert not expert.ended.any()


def test_a_table_that_may_have_lost_its_probabilities(saved):
    rows = ["0,a,0", "0,a,1", "1,a,0", "1,b,1"]
    with pytest.warns(IRLWarning, match="line 3: .*'probability' column.*counted as a log"):
        assert_allclose(read_mdp(saved("\n".join([HEAD, *rows])), 0.9).to_array()[0, 0], 0.5)
    with pytest.raises(InputError, match="'probability' column"):
        read_mdp(saved("\n".join([f"{HEAD},count", *(f"{row},3" for row in rows)])), 0.9)


def test_a_state_reached_only_at_a_cut_is_named(saved):
    rows = "a,go,b,0,0\nb,go,end,1,0\na,stay,a,0,0\na,go,far,0,1\n"
    with pytest.warns(IRLWarning, match=r"never left: 'far'\. "):
        mdp = read_mdp(saved(f"{HEAD},terminated,truncated\n{rows}"), 0.9)
    assert "unavailable: 1 of 4" in mdp.notes[1]
    assert "'far'" in mdp.notes[2]


def test_one_action_in_every_state_teaches_nothing(saved):
    with pytest.warns(IRLWarning, match="nothing to learn"):
        read_mdp(saved(f"{HEAD}\n" + "0,a,1\n1,b,0\n" * 3), 0.9)


@pytest.mark.parametrize("slip", ["GO", "go.", "\uff47\uff4f"])
def test_an_action_spelt_two_ways_is_named(saved, slip):
    with pytest.warns(IRLWarning, match=f"line 4: action '{slip}' looks like action 'go'"):
        read_mdp(saved(f"trajectory,{HEAD}\n1,0,go,0\n1,0,go,0\n1,0,{slip},0"), 0.9)


def test_features_of_what_the_log_never_saw_are_ignored(log):
    table = pd.DataFrame({"state": range(9, -1, -1), "height": range(90, -10, -10)})
    assert_allclose(read_features(table, read_mdp(log, 0.9)).reward([1]), [0, 10, 20, 30, 40])
    with pytest.raises(InputError, match=r"no row for state 0.*row 4: the MDP never saw 'O'"):
        read_features(
            table[5:].reset_index(drop=True).replace({"state": {0: "O"}}), read_mdp(log, 0.9)
        )


def test_one_mapping_of_columns_serves_both_tables(saved):
    columns = {"next_state": "to", "trajectory": "day"}
    mdp = read_mdp(saved("state,action,to\n0,a,1\n1,a,0"), 0.9, columns=columns)
    expert = read_expert(saved("day,state,action\n1,0,a\n1,1,a"), mdp, columns=columns)
    assert_array_equal(expert.counts, [1, 1])


@pytest.mark.parametrize(
    ("text", "states", "ended"),
    [
        (f"{HEAD},done\na,go,b,0\nb,go,c,1\na,stay,a,1", [0, 1, 2, 0, 0], [True, False]),
        ("state,action,done\na,go,0\nb,go,1\nc,,1\na,stay,1", [0, 1, 2, 0], [True, False]),
        (f"trajectory,{HEAD}\n1,a,go,b\n1,b,go,c\n1,c,,\n2,a,go,", [0, 1, 2, 0], [True, False]),
        ("trajectory,state,next_state\n1,a,b\n1,b,c", [0, 1, 2], [True]),
    ],
)
def test_a_known_mdp_settles_how_runs_stop(saved, mdp, text, states, ended):
    expert = read_expert(saved(text), mdp)
    assert_array_equal(expert.trajectories.states, states)
    assert_array_equal(expert.ended, ended)


@pytest.mark.parametrize(
    ("rows", "message", "lengths"),
    [
        ("1,a,go,b,0\n1,a,stay,a,0", "line 2: .*was split there", [2, 2]),
        ("1,a,go,b,0\n1,b,go,END,0", "line 3: the MDP has no state 'END'", [2]),
        ("1,a,stay,b,0", "line 2: .*impossible", [1]),
        ("1,a,go,b,1", "line 2: .*taken as cut off", [2]),
    ],
)
def test_rows_at_odds_with_the_mdp_are_named(saved, mdp, rows, message, lengths):
    with pytest.warns(IRLWarning, match=message):
        expert = read_expert(saved(f"trajectory,{HEAD},terminated\n{rows}"), mdp)
    assert_array_equal(expert.trajectories.lengths, lengths)


def test_a_policy_may_note_where_its_actions_lead(saved, mdp):
    assert read_expert(saved(f"{HEAD}\na,stay,a\nb,go,c"), mdp).kind == "policy"


def test_tuples_stay_labels(saved):
    cells = [(0, 0), (0, 1), (np.int64(0), np.int64(0)), (0, 0)]
    table = pd.DataFrame({"state": cells[:-1], "action": [("go", 1), ("go", 1), ("wait", 0)]})
    table = table.assign(next_state=cells[1:], trajectory=[("may", 1)] * 3)
    mdp = read_mdp(table, 0.9, start=(0, 1))
    assert (mdp.state_labels, mdp.action_labels) == ([(0, 0), (0, 1)], [("go", 1), ("wait", 0)])
    assert_array_equal(mdp.start, [0, 1])
    assert_array_equal(read_expert(table, mdp).trajectories.states, [0, 1, 0, 0])
    features = read_features(saved('state,x\n"(0,1)",5\n"(0, 0)",3'), mdp)
    assert_array_equal(features.reward([1]), [3, 5])


def test_the_bus_panel_warns_of_its_lost_choices(data):
    panel = pd.read_csv(data / "buses" / "panel.csv")
    steps = panel.assign(next_state=panel.groupby("bus")["state"].shift(-1)).dropna()
    with pytest.warns(IRLWarning, match="count as no choice"):
        mdp = irl.read_mdp(steps, 0.9999, columns={"trajectory": "bus", "action": "decision"})
    assert mdp.n_pairs == len(steps[["state", "decision"]].drop_duplicates())
