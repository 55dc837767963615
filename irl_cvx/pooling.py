"""One set of weights for several MDPs."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.evidence.expert import Member
from irl_cvx.mdp.arrays import Indices, listing
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.labels import Labels
from irl_cvx.mdp.process import MDP
from irl_cvx.model import Model


def pool(models: Iterable[Model] | Mapping[Hashable, Model]) -> Model:
    """One model whose weights are shared by several, such as one per destination on a map.

    Its MDP is theirs side by side, so any objective applies. A state's label is ``(key, label)``,
    where the key is its model's position in the list or key in the mapping. Features are matched
    by name, free rewards and actions by label. In the start distribution, each model counts by
    its number of trajectories, or else all count equally.

    Parameters
    ----------
    models : sequence or mapping of Model
        With one discount, and experts that were given in the same way.
    """
    if not isinstance(models, Iterable):
        raise InputError(f"pool takes a list or mapping of models, not {type(models).__name__}.")
    keyed: dict[Any, Model] = dict(
        models.items() if isinstance(models, Mapping) else enumerate(models)
    )
    _require_alike(keyed)
    parts = list(keyed.values())
    mdps = [model.mdp for model in parts]
    offsets = np.cumsum([0, *(mdp.n_states for mdp in mdps[:-1])])
    action_labels, actions = _union("action", [mdp.action_labels for mdp in mdps])
    pair_state = np.concatenate([mdp.pair_state + offsets[i] for i, mdp in enumerate(mdps)])
    pair_action = np.concatenate([actions[i][mdp.pair_action] for i, mdp in enumerate(mdps)])
    shares = np.array([model.expert.n_units or 1 for model in parts], dtype=float)
    shares /= shares.sum()
    start = np.concatenate([shares[i] * model.expert.start for i, model in enumerate(parts)])
    has_own_start = not parts[0].expert.n_units or any(mdp.has_start for mdp in mdps)
    union = MDP.from_pairs(
        pair_state,
        pair_action,
        sp.block_diag([mdp.continuing for mdp in mdps]),
        mdps[0].discount,
        ending=sp.block_diag([mdp.ending for mdp in mdps]),
        n_actions=len(action_labels),
        start=start if has_own_start else None,
        state_labels=[(key, s) for key, model in keyed.items() for s in model.mdp.state_labels],
        action_labels=action_labels,
    )
    order = np.lexsort((pair_action, pair_state))
    names, columns = _union("feature", [model.features.names for model in parts])
    widen = [sp.eye_array(len(names), format="csr")[positions] for positions in columns]
    on_states = all(model.features.on_states for model in parts)
    own = [model.features.matrix if on_states else model.features.per_pair for model in parts]
    matrix = sp.vstack([rows @ widen[i] for i, rows in enumerate(own)], format="csr")
    features = Features(
        union, matrix if on_states else matrix[order], on_states=on_states, names=names
    )

    members = [
        Member(model.expert, model.features, offsets[i], actions[i], widen[i], shares[i])
        for i, model in enumerate(parts)
    ]
    return Model(union, parts[0].expert.joined(union, members), features)


def _require_alike(models: Mapping[Hashable, Model]) -> None:
    if not models or not all(isinstance(m, Model) and m.mdp.has_table for m in models.values()):
        raise InputError("pool takes one or more models of MDPs with a transition table.")
    first_key, first = next(iter(models.items()))
    for key, model in models.items():
        odd = set(model.features.names) ^ set(first.features.names)
        if model.features.is_free and first.features.is_free:  # destinations lack some pairs
            odd = odd if model.features.on_states != first.features.on_states else set()
        if model.mdp.discount != first.mdp.discount:
            problem = f"discounts, {first.mdp.discount:g} and {model.mdp.discount:g}"
        elif model.expert.kind != first.expert.kind:
            problem = f"kinds of expert, {first.expert.kind} and {model.expert.kind}"
        elif odd:
            problem = f"features: only one has {listing(sorted(map(repr, odd)))}"
        else:
            continue
        raise InputError(
            f"Models {first_key!r} and {key!r} have different {problem}. Make them agree."
        )


def _union(kind: str, groups: Sequence[Labels]) -> tuple[Labels, list[Indices]]:
    """All the labels in order of first appearance, and where each group's stand among them."""
    positions = {label: i for i, label in enumerate(dict.fromkeys(chain(*groups)))}
    places = [np.fromiter(map(positions.get, group), np.intp) for group in groups]
    return Labels(kind, len(positions), positions), places
