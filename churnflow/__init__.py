"""Retrain a classifier so that fewer of its answers change, and promote it on evidence."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that importing the package costs nothing.
_HOMES = {
    "ChurnflowError": "errors",
    "Comparison": "comparison",
    "Config": "search.config",
    "Costs": "comparison",
    "Decision": "promotion.decision",
    "InputError": "errors",
    "Policy": "promotion.policy",
    "Rule": "promotion.rules",
    "compare": "comparison",
    "evaluation_data": "evaluator",
    "history": "workflows.history",
    "promote": "workflows.promote",
    "retrain": "workflows.retrain",
    "rollback": "workflows.rollback",
    "sample": "workflows.sample",
    "study": "workflows.study",
    "train": "workflows.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'churnflow' has no attribute {name!r}")
    return getattr(importlib.import_module(f"churnflow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
