"""What users have saved must open in every later release. Add files here, and never remake one."""

import dataclasses
import json
import pickle
from pathlib import Path

import pandas as pd
import pytest

from irl_cvx.compare import summarize, write_report
from irl_cvx.objectives import Likelihood, Margin, QLearning
from tests import released
from tests.stored.own_terms import smooth

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def results():
    """A result per objective on a 3 x 3 grid, each beside its contents as built-in types."""
    return pickle.loads((STORED / "results-1.pickle").read_bytes())


def test_pickled_results_keep_their_contents(results):
    assert len(results) == 14
    for saved in results.values():
        result = saved["result"]
        assert result.value == saved["value"]
        assert result.to_frame()["reward"].tolist() == saved["reward"]
        assert result.policy.tolist() == saved["policy"]
        assert sorted(result.details) == saved["details"]
        assert len(result.history) == saved["rounds"]
        assert result.objective in str(result)


def test_pickled_results_have_every_field_of_today(results):
    for saved in results.values():
        result = saved["result"]
        for holder in (result, result.certificate, result.grid):
            assert all(hasattr(holder, field.name) for field in dataclasses.fields(holder))


def test_a_saved_comparison_gives_its_summary_and_report(tmp_path):
    rows = pd.read_csv(STORED / "comparison-1.csv")
    summary = summarize(rows)
    assert summary["solved"].sum() == 3
    assert summary["ratio"].max() == pytest.approx(0.021462949 / 0.01716371)
    write_report(rows, tmp_path / "report.html")
    assert ">unsupported<" in (tmp_path / "report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def stored():
    """Terms and models, each beside its text and the value that it had then."""
    return pickle.loads((STORED / "terms-and-models-1.pickle").read_bytes())


@pytest.mark.filterwarnings("ignore::irl_cvx.DegenerateRewardWarning")
def test_pickled_models_solve_as_they_did(stored):
    for saved in stored["models"].values():
        assert repr(saved["model"]) == saved["text"]
        value = saved["model"].solve(saved["objective"]).value
        assert value == pytest.approx(saved["value"], rel=1e-5, abs=1e-6)


@pytest.mark.filterwarnings("ignore::irl_cvx.DegenerateRewardWarning")
def test_pickled_terms_print_and_solve_as_they_did(stored):
    for saved in stored["terms"]:
        objective, constraints = saved["objective"], saved["constraints"]
        assert [str(term) for term in (objective, *constraints)] == saved["text"]
        value = stored["models"]["policy"]["model"].solve(objective, constraints).value
        if saved["room"] is not None:  # a local answer depends on the path to it
            assert value == pytest.approx(saved["value"], rel=1e-5, abs=1e-6 + saved["room"])


def test_pickled_terms_equal_new_ones(stored):
    old = [saved["objective"] for saved in stored["terms"]]
    assert Likelihood(penalty=0.1) in old
    assert Margin() - 0.1 * smooth(order=2) in old
    assert stored["planner"].planner == QLearning(steps=50)
    explanation, text = stored["explanation"]
    assert str(explanation) == text


def test_every_released_name_takes_what_it_took():
    then, now = (
        json.loads((STORED / "interface-1.json").read_text("utf-8"))["names"],
        released.names(),
    )
    # Two hooks between MaxMargin and its base class took a private state, so no caller had them.
    then = {name: then[name] for name in then if not name.endswith((".move", ".priced_mixture"))}
    then["irl_cvx.plugin.Answer"] = None  # only the library makes one, from a private program
    assert sorted(set(then) - set(now)) == []
    for name, before in then.items():
        if before is None or any(kind.startswith("VAR") for _, kind, _ in before):
            continue
        after = {each[0]: each for each in now[name]}
        ordered = [each[0] for each in before if each[1] != "KEYWORD_ONLY"]
        assert [each[0] for each in now[name] if each[1] != "KEYWORD_ONLY"][
            : len(ordered)
        ] == ordered, name
        assert {each[0] for each in before} <= set(after), name
        required = {each[0] for each in before if not each[2]}
        assert all(
            optional or key in required or kind.startswith("VAR")
            for key, kind, optional in now[name]
        ), name


def test_every_released_flag_is_still_there():
    then, now = (
        json.loads((STORED / "interface-1.json").read_text("utf-8"))["flags"],
        released.flags(),
    )
    assert [
        (command, flag) for command in then for flag in then[command] if flag not in now[command]
    ] == []
