"""Warm start: distillation that begins from the champion's weights, or adds trees to its trees."""

from churnflow.methods.distillation import Distillation


class WarmStart(Distillation):
    name = "warm_start"
    space = {"teacher_weight": (0.0, 0.5, 0.8)}
    needs = frozenset({"warm_start"})
