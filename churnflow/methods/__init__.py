"""Ways to reduce churn. Each works on arrays alone, inside churnflow or in your own training loop."""

from churnflow.methods.anchor import Anchor
from churnflow.methods.base import Baseline, Lesson, Method, Rows, Trained, Workshop, method_named
from churnflow.methods.distillation import Distillation
from churnflow.methods.focal import Focal
from churnflow.methods.label_smoothing import LabelSmoothing

__all__ = [
    "Anchor",
    "Baseline",
    "Distillation",
    "Focal",
    "LabelSmoothing",
    "Lesson",
    "Method",
    "Rows",
    "Trained",
    "Workshop",
    "method_named",
]
