"""Features' units."""

import numpy as np

from irl_cvx import Model
from irl_cvx.plugin import Floats


def feature_sizes(model: Model) -> Floats:
    """Each feature's largest absolute value, or 1 if it is 0 everywhere."""
    sizes = abs(model.features.matrix).max(axis=0).toarray().ravel()
    return np.where(sizes > 0, sizes, 1.0)
