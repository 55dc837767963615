"""The modules that released pickles name, and where their contents live now.

This is the only place that knows an old path. Entries are added, and never removed.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

_MOVED = {
    "irl_cvx.mdp.expert": "irl_cvx.evidence.expert",
    "irl_cvx_objectives.q_learning": "irl_cvx.mdp.model_free.q_learning",
}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools that walk all modules must not set off imports
            raise AttributeError(name)
        return getattr(importlib.import_module(_MOVED[self.__name__]), name)


sys.modules.update({name: _Moved(name) for name in _MOVED})
