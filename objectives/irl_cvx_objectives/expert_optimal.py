"""The restriction that no action beats the expert's."""

import numpy as np

from irl_cvx import IRLError, Model, SolverError, Term, UnboundedError
from irl_cvx.plugin import Answer, Blocks, Floats, Indices, Piece, Report, State

_FEWEST_ROWS_WORTH_ROUNDS = 1500
_NEW_ROWS_PER_ROUND = 150


def takes_rounds(model: Model, state: State) -> bool:
    """Whether to state few rows, and add others as they are violated."""
    is_large = model.has_few_features and len(model.rivals) >= _FEWEST_ROWS_WORTH_ROUNDS
    return is_large and not state.loop.whole


def worst(shortfalls: Floats, threshold: float, most: int) -> Indices:
    """Up to `most` positions above a threshold: the very worst, and a spread of the others.

    The worst rows are neighbours that say nearly the same, so the spread saves rounds.
    """
    found = np.flatnonzero(shortfalls > threshold)
    if len(found) <= most:
        return found
    ranks = np.unique(np.round(np.linspace(0, 1, most) ** 3 * (len(found) - 1)).astype(int))
    return np.asarray(found[np.argsort(-shortfalls[found])[ranks]])


def scale_of_values(model: Model, weights: Floats) -> float:
    """The spread of the values, or the largest reward if that is more.

    Near a discount of 1 all values share a large constant, which must not hide differences.
    """
    values, reward = model.values_for(weights), model.features.reward(weights)
    return float(max(np.ptp(values), np.abs(reward).max()))


def feature_unit(model: Model) -> float:
    """The largest reward that a weight of 1 gives."""
    return float(abs(model.features.matrix).max()) or 1.0


class ExpertOptimal(Term):
    """``Q(s, expert) >= Q(s, a)``: no action beats the expert's, in any state where it was seen.

    Where the expert takes several actions, they are equally good. With few features and many
    states, rows are added as they are violated.
    """

    formula = "Q(s, expert) - Q(s, a) >= 0"
    latex = r"Q(s, \pi_E(s)) - Q(s, a) \ge 0"
    source = "Ng and Russell (2000)"
    is_one_program = True

    def start(self, model: Model, state: State) -> None:
        model.require_actions(str(self))
        state.is_lazy = takes_rounds(model, state)
        state.rows = np.zeros(0, np.intp) if state.is_lazy else np.flatnonzero(~model.rivals.twin)
        state.scale = 1.0  # of the values, once an answer shows it
        # A planned expert is optimal only up to rounding, and far from any reward that rounding is
        # all there is to a row. Held exactly, such rows can cut off the true reward, so they get
        # room, relative to the values. They get more if a solver fails for want of an interior.
        state.room = state.loop.tolerance / 10_000 if state.is_lazy else 0.0
        used = np.flatnonzero(model.expert.counts)
        state.also_used = np.delete(used, Blocks(model.mdp.pair_state[used]).starts)

    def build(self, model: Model, state: State) -> Piece:
        from irl_cvx_objectives.margin import Margin

        state.unit = min(state.scale, 1.0)  # solvers' tolerances are absolute below 1
        ties = [model.advantages[state.also_used] / state.unit == 0] if len(state.also_used) else []
        state.bound = None
        if not len(state.rows):
            return [*ties, model.weights[0] * 0 <= 1]  # keeps the weights in an empty problem
        # Bounding the floors that Margin() has anyway takes one row per state.
        state.by_state = state.loop.includes(Margin()) and not (state.is_lazy or state.loop.whole)
        if state.is_lazy:
            margins = model.margins_at(state.rows)
        else:
            margins = model.margin_floors if state.by_state else model.margins[state.rows]
        state.bound = margins / state.unit >= -state.room * state.scale / state.unit
        return [state.bound, *ties]

    def refine(self, model: Model, state: State, answer: Answer) -> bool:
        if not (model.expert.is_complete and answer.weights.any() and len(model.rivals)):
            return False
        scale = scale_of_values(model, answer.weights)
        shortfalls, allowed = -model.margins_for(answer.weights), state.loop.tolerance * scale
        stated = shortfalls[state.rows].max(initial=0.0)
        shortfalls[state.rows] = 0.0
        noise = max(stated, 2 * state.room * scale)
        new = worst(shortfalls, noise, _NEW_ROWS_PER_ROUND)
        if not len(new) and stated <= allowed:
            return False
        if not len(new) and state.unit <= scale:
            raise SolverError(
                f"{answer.solver}'s reward lets an action beat the expert's by {stated:.3g}, "
                f"where the values span {scale:.3g}. Try another solver."
            )
        state.rows, state.scale = np.union1d(state.rows, new), scale
        return True

    def recover(self, model: Model, state: State, error: IRLError) -> bool:
        if state.is_lazy and isinstance(error, UnboundedError):
            state.is_lazy, state.room, state.rows = False, 0.0, np.flatnonzero(~model.rivals.twin)
            return True
        if isinstance(error, SolverError) and 0 < state.room < state.loop.tolerance / 20:
            state.room = min(100 * state.room, state.loop.tolerance / 10)
            return True
        return False

    def report(self, model: Model, state: State, answer: Answer) -> Report:
        cause = (
            ""
            if len(state.rows) or state.is_lazy
            else (
                "The expert took every distinct action wherever it was seen. For an expert who "
                "chooses at random, use Likelihood()."
            )
        )
        duals = None if state.bound is None else answer.dual(state.bound)
        if duals is None:
            return Report(degenerate_cause=cause)
        rivals, rows = model.rivals, state.rows
        margins = np.where(rivals.twin, np.inf, model.margins_for(answer.weights))
        if state.by_state:
            rows = rivals.blocks.argmin(margins)
        duals = duals * state.loop.objective_scale / state.unit
        slack = state.loop.tolerance * scale_of_values(model, answer.weights)
        binds = np.flatnonzero((margins[rows] <= 10 * slack) & (duals > 10 * state.loop.tolerance))
        binds = binds[np.argsort(-duals[binds], kind="stable")]
        binding = rivals.state[rows[binds]], rivals.action[rows[binds]], duals[binds]
        return Report(details={"binding": binding}, degenerate_cause=cause)
