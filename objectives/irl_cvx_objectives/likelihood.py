"""Maximum likelihood for an expert whose choices are noisy."""

from dataclasses import dataclass
from typing import Literal

from irl_cvx import Model, Term
from irl_cvx.methods import Newton, NewtonForOptimal
from irl_cvx.plugin import Piece, require_count, require_number


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Likelihood(Term):
    """``sum N(s, a) log pi(a | s)``: how likely a soft-optimal expert is to make the choices seen.

    ``pi = exp(Q - V)`` with ``V = log sum_a exp Q``, and N counts the choices. The value is the
    log-likelihood, without the penalty, and the result's policy is ``pi``. If some reward rules
    out choices that were never made, at no cost to the others, there is no maximum, and without
    a penalty a `ConvergenceWarning`. Weights stay at 0 along directions that change no choice.

    A preference adds ``log sigmoid(return(better) - return(worse))``, after Bradley and Terry.

    The certificate's figures are ``log_likelihood``, ``uniform_log_likelihood``,
    ``counting_log_likelihood``, ``converged`` and the ``penalty`` used. The details hold V as
    ``soft_values``.

    Parameters
    ----------
    penalty : float or "auto"
        Subtracts ``penalty / 2 * sum_i (w_i max|phi_i|)^2``. With ``"auto"`` it is 0.01 if there
        is no maximum without it, and else 0.
    max_rounds : int
    optimal : bool
        Whether the expert may be exactly optimal. If the fit has a penalty, the policy is then
        the plan for the reward, and the figure ``agreement`` is the share of the choices that
        are optimal for it.
    """

    penalty: float | Literal["auto"] = 0.0
    max_rounds: int = 200
    optimal: bool = False

    formula = "sum N(s, a) log pi(a | s), with pi = exp(Q - V) and V = log sum_a exp Q"
    latex = r"\sum_{s, a} N(s, a) \Bigl(Q(s, a) - \log \sum_{a'} e^{Q(s, a')}\Bigr)"
    source = "Rust (1987)"
    when_degenerate = (
        "The best fit is an expert who chooses at random: the features explain none of the "
        "choices, or a penalty or constraint outweighs what they explain."
    )

    def __post_init__(self) -> None:
        if self.penalty != "auto":
            require_number('penalty, unless it is "auto",', self.penalty)
        require_count("max_rounds", self.max_rounds)

    def formulate(self, model: Model) -> Piece:
        model.require_actions(str(self))
        kind = NewtonForOptimal if self.optimal else Newton
        return kind(model, penalty=self.penalty, max_rounds=self.max_rounds)
