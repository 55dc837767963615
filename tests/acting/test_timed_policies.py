"""A result whose policy depends on time."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest

import irl_cvx as irl
from irl_cvx.modeling.conclusion import _expectations


def test_it_is_tabled_drawn_and_measured(klein):
    model = irl.Model(klein.mdp, klein.expert)
    result = model.solve()
    timed = replace(result, policy=np.array([result.policy, np.full((25, 4), 0.25)]))
    frame = timed.to_frame(of="policy")
    assert list(frame) == ["time", "state", "action", "probability"]
    assert frame.groupby("time").size().tolist() == [25, 100]
    assert timed.plot().images
    plt.close("all")
    start, moves = klein.mdp.start, np.einsum("sa,sat->st", result.policy, klein.mdp.to_array())
    assert _expectations(model, timed.policy) == pytest.approx(start + 0.9 * start @ moves)
