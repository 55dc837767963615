"""Values on the links of a road network."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from irl_cvx.mdp.arrays import Floats, largest
from irl_cvx.plot.style import AS_TEXT, FAINT, NEGATIVE, POSITIVE, canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIDESTEP = 0.06  # of a typical link's length


def street_map(tails: Floats, heads: Floats, values: Floats, label: str, ax: Axes | None) -> Axes:
    """Draw each link a little to its right, so that both directions show. NaN is grey."""
    from matplotlib.collections import LineCollection
    from matplotlib.colors import LinearSegmentedColormap, Normalize

    ax = canvas(ax, (6.4, 5.6))
    along = heads - tails
    lengths = np.linalg.norm(along, axis=1, keepdims=True)
    right = along[:, ::-1] * [1, -1] / np.where(lengths > 0, lengths, 1.0)
    segments = np.stack([tails, heads], axis=1) + _SIDESTEP * np.median(lengths) * right[:, None]
    widest = float(np.clip(60 / np.sqrt(len(values)), 1.5, 5.0))
    ax.add_collection(LineCollection(list(segments), colors=FAINT, linewidths=widest / 6))
    shown = np.flatnonzero(np.isfinite(values))
    if len(shown):
        shown = shown[np.argsort(np.abs(values[shown]))]  # the largest go on top
        reach, is_signed = largest(values[shown]) or 1.0, values[shown].min() < 0
        colours = [NEGATIVE] * bool(is_signed) + [FAINT, POSITIVE]
        lines = LineCollection(
            list(segments[shown]),
            array=values[shown],
            cmap=LinearSegmentedColormap.from_list("links", colours),
            norm=Normalize(-reach if is_signed else 0.0, reach),
            linewidths=widest * (1 + 5 * np.sqrt(np.abs(values[shown]) / reach)) / 6,
        )
        ax.add_collection(lines)
        ax.figure.colorbar(lines, ax=ax, shrink=0.8).set_label(label, **AS_TEXT)
    ax.autoscale_view()
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax
