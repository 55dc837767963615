import itertools
import sys
import types
from pathlib import Path

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pytest

import irl_cvx as irl
from irl_cvx.objectives import ExpertOptimal

FOLDER = Path(__file__).parents[1] / "docs" / "lessons"
LESSONS = sorted(FOLDER.glob("*.py"))


def mistakes(lesson):
    """For each exercise, answers that a reader might give and that its check must refuse."""

    def judge(*, margins=True, bound=np.abs, value=True):
        def is_right(reward, best):
            worst = lesson.model.margins_for(reward).reshape(100, 3).min(axis=1)
            return (
                (not margins or worst.min() > -1e-4)
                and (not bound or bound(reward).max() < 1 + 1e-4)
                and (not value or worst.sum() - np.abs(reward).sum() > best - 1e-4)
            )

        return is_right

    def uncapped(model, cap):
        return cp.sum(model.margins), [ExpertOptimal()]

    def hard_cap(model, cap):
        return cp.sum(model.margins), [ExpertOptimal(), model.margins <= cap]

    def without_the_constraint(model, cap):
        return cp.sum(cp.minimum(model.margins, cap))

    def capped_by_state(model, cap):
        return cp.sum(cp.minimum(model.state_margins, cap)), [ExpertOptimal()]

    def capped_in_all(model, cap):
        return cp.minimum(cp.sum(model.margins), cap), [ExpertOptimal()]

    def margins_of_any_sign(rows):
        reward = cp.Variable(25)
        total = cp.sum(cp.min(cp.reshape(rows @ reward, (25, 3), order="C"), axis=1))
        return cp.Problem(cp.Maximize(total), [cp.norm1(reward) <= 1]).solve()

    def one_side(position):
        def shortest_on_m(rows):
            reward, found = cp.Variable(3), []
            for signs in map(np.array, itertools.product([-1, 1], repeat=3)):
                side = [cp.multiply(signs, reward) >= 0, signs @ reward == 1, cp.sum(reward) == 0]
                cp.Problem(cp.Minimize(cp.norm2(reward)), [*side, rows @ reward >= 0]).solve()
                found += [] if reward.value is None else [reward.value]
            return found[position]

        return shortest_on_m

    def other_distance(target):
        distance = cp.norm1(lesson.visits @ lesson.phi - target)
        return cp.Problem(cp.Minimize(distance), lesson.flow).solve()

    def unconstrained(model, guess):
        return -cp.sum_squares(model.reward - guess)

    def wrong_norm(model, guess):
        return -cp.norm1(model.reward - guess), [ExpertOptimal()]

    def whole_line(point, new, target):
        step = new - point
        return point + step @ (target - point) / (step @ step) * step

    return {
        "minutes_ridden": [lambda closed: lesson.solved_minutes_ridden([])],
        "share_of_faster": [lambda gap: 1 - lesson.solved_share_of_faster(gap)],
        "tail_mean": [lambda r, alpha: r.mean(), lambda r, alpha: np.quantile(r, 1 - alpha)],
        "little_bog": [lambda most: [], lambda most: lesson.solved_little_bog(0)],
        "q_values": [
            lambda reward, policy: lesson.mdp.plan(reward).q_values,
            lambda reward, policy: np.tile(lesson.mdp.evaluate(policy, reward), (4, 1)).T,
        ],
        "misleading_reward": [
            lambda: lesson.world.reward,
            lambda: np.eye(25)[8],
            lambda: np.zeros(25),
            lambda: -lesson.world.reward,
        ],
        "verdict": [
            lambda reward: (
                lesson.solved_verdict(reward)
                if np.ptp(reward) < 1e-6 or lesson.model.margins_for(reward).min() > 1e-6
                else "wrong"
            ),
            lambda reward: "good" if lesson.model.margins_for(reward).min() > -1e-6 else "wrong",
            lambda reward: lesson.solved_verdict(reward) if reward.any() else "good",
            lambda reward: (
                lesson.solved_verdict(reward) if np.ptp(reward) or not reward.any() else "good"
            ),
        ],
        "threshold": [
            lambda rows: lesson.path.l1_max,
            lambda rows: lesson.margin_lp(rows, 0)[0],
            margins_of_any_sign,
        ],
        "sparse_points": [
            lambda rows: [(j, i) for i, j in lesson.solved_sparse_points(rows)],
            lambda rows: lesson.solved_sparse_points(rows)[:1],
        ],
        "shortest_on_m": [
            lambda rows: np.zeros(3),
            lambda rows: np.array([-0.25, -0.25, 0.5]),
            lambda rows: lesson.answers["Feasibility"],
            one_side(0),
            one_side(-1),
        ],
        "estimate_mu": [
            lambda walks: lesson.mu_expert,
            lambda walks: np.mean([lesson.phi[walk].sum(axis=0) for walk in walks], axis=0),
            lambda walks: lesson.solved_estimate_mu(walks[:1]),
            lambda walks: lesson.mdp.discount * lesson.solved_estimate_mu(walks),
            lambda walks: len(walks) * lesson.solved_estimate_mu(walks),
        ],
        "slide": [whole_line, lambda point, new, target: (point + new) / 2],
        "policy_of": [lambda x: x / x.sum(), lambda x: np.eye(4)[x.argmax(axis=1)]],
        "distance_to_reach": [
            lambda target: np.linalg.norm(target - lesson.mu_expert),
            lambda target: lesson.solved_distance_to_reach(target) ** 2,
            other_distance,
        ],
        "soft_policy": [
            lambda reward: lesson.mdp.plan(reward).policy,
            lambda reward: (e := np.exp(lesson.mdp.plan(reward).q_values)) / e.sum(axis=1)[:, None],
        ],
        "evidence_for": [lambda name: lesson.solved_evidence_for(name) / 2],
        "capped_margin": map(
            irl.term, (uncapped, hard_cap, without_the_constraint, capped_by_state, capped_in_all)
        ),
        "nearest_to": [irl.term(unconstrained), irl.term(wrong_norm)],
        "is_right": [
            judge(margins=False),
            judge(bound=False),
            judge(bound=np.positive),
            judge(value=False),
        ],
        "decided": [
            lambda: lesson.model.reward[9],
            lambda: lesson.model.reward[9] - cp.sum_squares(lesson.model.reward),
        ],
    }


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs_and_its_checks_tell_right_from_wrong(path, tmp_path, monkeypatch, capsys):
    pictures = []

    def show():
        pictures.append(plt.gcf())
        plt.close("all")

    lesson = types.ModuleType("__main__")
    plt.switch_backend("Agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", lesson)
    monkeypatch.setattr(plt, "show", show)
    exec(compile(path.read_text("utf-8"), str(path), "exec"), vars(lesson))

    exercises = [
        name.removeprefix("solved_") for name in vars(lesson) if name.startswith("solved_")
    ]
    assert len(exercises) == capsys.readouterr().out.count("Right.\n") == 2
    assert pictures
    assert all(picture.axes for picture in pictures)
    for name in exercises:
        check = getattr(lesson, f"check_{name}")
        with pytest.raises(NotImplementedError):
            check(getattr(lesson, name))
        for mistake in mistakes(lesson)[name]:
            with pytest.raises(AssertionError):
                check(mistake)


def test_the_index_lists_every_lesson():
    index = (FOLDER / "README.md").read_text("utf-8")
    assert len(LESSONS) >= 8
    assert [path.name for path in LESSONS if f"({path.name})" not in index] == []
