"""Finding weights at which values exist, with nothing assumed of their signs or units."""

import numpy as np
from scipy.optimize import linprog

from irl_cvx.errors import InputError, SolverError
from irl_cvx.mdp.arrays import Floats
from irl_cvx.networks.best_routes import GainfulLoopError, best_gains
from irl_cvx.networks.system import System
from irl_cvx.networks.turns import Turns

_MOST_LOOPS = 500
_MOST_HALVINGS = 40


def starting_weights(turns: Turns, features: Floats) -> Floats:
    """Weights well inside the region, for features of about unit size. No destination is solved."""
    on_loops = turns.on_loops()
    turns, features = turns.only(on_loops), features[on_loops]
    # Loops cost at least 1/2 a turn, so at this scale they cost more than the choice of turns pays.
    weights = _costly_loops(turns, features) * 2 * np.log(np.diff(turns.offsets).max() + 1)
    # Far inside, choices are certain and the likelihood has no curvature to guide a step.
    for _ in range(_MOST_HALVINGS):
        try:
            System(turns, features @ weights / 2).growth()
        except InputError:
            break
        weights = weights / 2
    return np.asarray(1.25 * weights)


def _costly_loops(turns: Turns, features: Floats) -> Floats:
    """Small weights at which each loop costs 1/2 a turn or more, adding loops as they are found."""
    k = features.shape[1]
    weights, loops = np.zeros(k), []
    for _ in range(_MOST_LOOPS):
        try:
            best_gains(turns, features @ weights + 0.5)
        except GainfulLoopError as error:
            loops.append(features[error.loop].mean(axis=0))
        else:
            return weights
        rows = np.array(loops)
        answer = linprog(np.ones(2 * k), np.hstack([rows, -rows]), -np.ones(len(rows)))
        if answer.status == 2:
            raise InputError(
                "No weights on these features make every loop costly, so a traveller would circle "
                "for ever. Add a feature that every link has, such as its length or 'constant'."
            )
        if not answer.success:
            break
        weights = answer.x[:k] - answer.x[k:]
    raise SolverError("No weights were found that make every loop costly. Add 'constant'.")
