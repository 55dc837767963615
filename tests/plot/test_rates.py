import matplotlib.pyplot as plt
import numpy as np

from irl_cvx import analysis, plot
from irl_cvx.objectives import Likelihood
from tests.noisy import Problem


def test_the_fitted_line_runs_in_order_through_states_that_were_never_seen():
    observed, fitted = [[1, 0], [0, 0], [0.6, 0.4]], [[0.9, 0.1], [0.5, 0.5], [0.7, 0.3]]
    ax = plot.rates_by_state(observed, fitted, names=["keep", "swap"], positions=[5, 30, 10])
    assert ax.collections[0].get_offsets().tolist() == [[5, 0], [10, 0.4]]
    assert ax.lines[0].get_xydata().tolist() == [[5, 0.1], [10, 0.3], [30, 0.5]]
    assert ax.get_legend().get_texts()[0].get_text() == "action swap"
    plt.close(ax.figure)


def test_a_summary_draws_its_intervals():
    model = Problem().watched()
    table = analysis.summary(model, model.solve(Likelihood()))
    ax = table.plot()
    spans = np.array(ax.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(spans, np.column_stack([table.lower, table.upper]))
    plt.close(ax.figure)
