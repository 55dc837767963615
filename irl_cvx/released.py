"""The modules that released pickles name, and where their contents live now.

This is the only place that knows an old path. Entries are added, and never removed.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

_MOVED = {
    "irl_cvx.mdp.expert": "irl_cvx.evidence.expert",
    "irl_cvx.modeling.dispatch": "irl_cvx.solving.dispatch",
    "irl_cvx.modeling.explanation": "irl_cvx.display.explanation",
    "irl_cvx.modeling.model": "irl_cvx.model",
    "irl_cvx.modeling.result": "irl_cvx.result",
    "irl_cvx_objectives.q_learning": "irl_cvx.mdp.model_free.q_learning",
}

_RENAMED = {"_ReadOnlyDict": ("irl_cvx.modeling.record", "ReadOnlyDict")}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that walk all modules must not set off imports
            raise AttributeError(name)
        module, name = _RENAMED.get(name, (_MOVED[self.__name__], name))
        return getattr(importlib.import_module(module), name)


sys.modules.update({name: _Moved(name) for name in _MOVED})
