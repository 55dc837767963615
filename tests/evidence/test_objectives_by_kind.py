"""The manual's table of objectives and kinds of evidence is what solving them shows.

Run this file as a script to print the table anew.
"""

import re
import warnings
from pathlib import Path

import pytest

import irl_cvx as irl
from irl_cvx.objectives import WorstMargin
from irl_cvx.run import Run
from irl_cvx.testing import check_objective, sample_of

PAGE = Path(__file__).parents[2] / "docs" / "evidence.md"
KINDS = ["policy", "trajectories", "counts", "memory", "feature expectations"]
KINDS += ["preferences", "several", "pool", "horizon"]
NAMES = [
    n
    for n in irl.available_objectives()
    if type(irl.get_objective(n)).__name__ in irl.objectives.__all__
]


def refusal(model, name):
    """Objectives refuse as they state their first round, so nothing needs to be solved."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", irl.IRLWarning)
            Run(model, name, whole=True, dry=True).build()
    except irl.InputError as error:
        return str(error)
    return None


def table():
    models = [sample_of(kind) for kind in KINDS]
    rows = [["objective", *KINDS], ["---"] * (1 + len(KINDS))]
    rows += [[f"`{n}`", *("no" if refusal(m, n) else "yes" for m in models)] for n in NAMES]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def test_the_manual_has_the_table():
    assert table() in PAGE.read_text("utf-8")


@pytest.mark.parametrize("kind", KINDS[4:])
def test_each_objective_solves_or_names_one_that_does(kind):
    model = sample_of(kind)
    refusals = {name: refusal(model, name) for name in NAMES}
    working = {type(irl.get_objective(name)).__name__ for name in NAMES if not refusals[name]}
    for name, message in refusals.items():
        if message:
            needs_a_parameter = "Give loss as an array" in message
            assert needs_a_parameter or working & set(re.findall(r"(\w+)\(\)", message)), name
        elif kind != "feature expectations":
            with warnings.catch_warnings():  # an optimal expert's likelihood has no maximum
                warnings.simplefilter("ignore", irl.ConvergenceWarning)
                objective = irl.get_objective(name, penalty=1) if name == "likelihood" else name
                assert not model.solve(objective).certificate.degenerate, name


def test_a_plugin_is_tried_on_the_kinds_that_it_claims():
    class OnValues(irl.Term):
        kinds = ("preferences",)

        def formulate(self, model):
            return model.values[0]

    with pytest.raises(AssertionError, match="on preferences, solving: it refused a kind"):
        check_objective(OnValues())
    check_objective(WorstMargin(), kinds=["preferences"])
    with pytest.raises(irl.InputError, match="no kind of evidence 'rumour'"):
        check_objective(WorstMargin(), kinds=["rumour"])


if __name__ == "__main__":
    print(table())
