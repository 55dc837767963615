"""Fitted against observed choices."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from irl_cvx.errors import InputError
from irl_cvx.mdp.arrays import require_probabilities
from irl_cvx.plot.inputs import axis_labels, denoised, reach, read_names, shaped
from irl_cvx.plot.style import FAINT, canvas, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLOURS = 10


def choice_rates(
    observed: ArrayLike,
    fitted: ArrayLike,
    *,
    counts: ArrayLike | None = None,
    names: Iterable[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Fitted against observed choice rates, with a dot per state and action.

    Of two actions only the rarer is drawn, since the other is its mirror image.

    Parameters
    ----------
    observed, fitted : array_like, shape (S, A)
        Probabilities. A state whose observed row or count is 0 is left out.
    counts : array_like, shape (S,), optional
        The choices seen in each state. A dot's area grows with it.
    names : sequence, optional
        The actions' labels.
    ax : Axes, optional
    """
    states = axis_labels("state", None, observed, fitted, counts)
    names = axis_labels("action", names, observed, fitted, axis=-1)
    seen = denoised(shaped(observed, "observed", "S", "A", by=[states, names]))
    fit = denoised(shaped(fitted, "fitted", *seen.shape, by=[states, names]))
    visits = shaped(
        np.ones(len(seen)) if counts is None else counts, "counts", len(seen), by=[states]
    )
    require_probabilities(visits, lambda state: f"The count of state {state}")
    kept = seen.any(axis=1) & (visits > 0)
    if not kept.any():
        raise InputError("No state has an observed choice.")
    seen, fit, visits = seen[kept], fit[kept], visits[kept]
    n_actions = seen.shape[1]
    labels = read_names(names, n_actions)
    actions = [int(np.argmin(visits @ seen))] if n_actions == 2 else list(range(n_actions))
    areas = np.full(len(seen), 20.0) if counts is None else 6 + 150 * visits / visits.max()

    ax = canvas(ax, (6.0, 4.4))
    entries: list[tuple[Any, str]] = []
    for rank, action in enumerate(actions):
        colour = f"C{rank if n_actions <= _MOST_COLOURS else 0}"
        dots = ax.scatter(seen[:, action], fit[:, action], areas, colour, alpha=0.55, linewidths=0)
        entries.append((dots, f"action {labels[action]}"))
    diagonal = ax.axline((0, 0), (1, 1), color=FAINT, zorder=0)
    limits = reach(np.append(seen[:, actions], fit[:, actions])) * np.array([-0.04, 1.04])
    ax.set(xlim=limits, ylim=limits, aspect="equal", xlabel="observed rate", ylabel="fitted rate")
    legend(ax, [*(entries if n_actions <= _MOST_COLOURS else []), (diagonal, "perfect fit")])
    return ax
