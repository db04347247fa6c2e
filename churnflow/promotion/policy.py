"""When a candidate may replace the champion. Nothing here touches a registry."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from churnflow.comparison import Comparison, Costs, Objective
from churnflow.promotion.decision import Decision, Finding
from churnflow.promotion.rules import Rule
from churnflow.settings import Settings

_GAINS = {
    "accuracy": "accuracy_change",
    "balanced_accuracy": "balanced_accuracy_change",
    "f1": "f1_change",
    "cost": "cost_saving",
}


class Policy(Settings):
    """The default rules, and any further `rules`.

    Attributes:
        objective: What must not get worse. `retrain` selects on it too.
        margin: How much worse the objective may be shown to be, at most.
        class_margin: The recall that no class may be shown to lose. None drops that rule.
        drop_in: Require the champion's inputs, output form and flavor.
        defaults: False leaves only `rules` and `drop_in`.
    """

    objective: Literal["accuracy", "balanced_accuracy", "f1", "cost"] = "accuracy"
    costs: Costs | None = None
    margin: float = Field(default=0.005, ge=0, le=1)
    class_margin: float | None = Field(default=0.05, ge=0, le=1)
    level: float = Field(default=0.95, ge=0.5, lt=1)
    drop_in: bool = True
    defaults: bool = True
    rules: tuple[Rule, ...] = Field(default=(), max_length=200)

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if self.costs is None and (self.objective == "cost" or any("cost" in rule.metric for rule in self.rules)):
            raise ValueError("Costs must be given, as in `costs: {false_negative: 20, false_positive: 1}`.")
        if not any(rule.blocking for rule in self.all_rules):
            raise ValueError("A policy without the default rules needs a blocking rule of its own.")
        return self

    @property
    def goal(self) -> Objective:
        return Objective(name=self.objective, costs=self.costs)

    @property
    def all_rules(self) -> list[Rule]:
        if not self.defaults:
            return list(self.rules)
        gain, name = _GAINS[self.objective], self.objective.replace("_", " ").replace("f1", "F1")
        better = "Wins exceed losses" if self.objective == "accuracy" else f"Better on {name}"
        rules = [
            Rule(metric=gain, at_least=-self.margin, name=f"No worse on {name}"),
            # Without this, a run of promotions that each lose a little would drift down.
            Rule(metric=gain, above=0, reads="estimate", name=better),
        ]
        if self.class_margin is not None:
            limits: dict[str, Any] = {"at_least": -self.class_margin, "unsettled_beyond": -2 * self.class_margin}
            rules.append(
                Rule(
                    metric="accuracy_change",
                    per="class",
                    reads="doubt",
                    name="No class loses recall",
                    **limits,
                )
            )
        return [
            *rules,
            Rule(metric="churn_ratio", at_most=1, reads="doubt", name="No more churn than the baseline"),
            *self.rules,
        ]

    @property
    def needs_baseline(self) -> bool:
        return any(rule.blocking and rule.needs_baseline for rule in self.all_rules)

    @property
    def named_values(self) -> list[str]:
        """The classes and slice values that rules single out."""
        return [rule.only for rule in self.rules if rule.only is not None]

    def decide(self, comparison: Comparison, *, attempt: int = 1, differences: Sequence[str] | None = None) -> Decision:
        """Judge a comparison.

        Args:
            attempt: How many candidates have met this champion on these rows. The k-th gets 1/k² of
                the first's chance of a false pass, so that the chances have a finite sum.
            differences: Ways in which the candidate is no drop-in. None when there are no models to check.
        """
        strict = 1 - (1 - self.level) / attempt**2
        findings = [rule.judge(comparison, self.level, strict, self.costs) for rule in self.all_rules]
        if self.drop_in and differences is None:
            findings.append(Finding("Drop-in", "not applicable", "Only predictions were compared, not models."))
        elif self.drop_in and differences:
            findings.append(Finding("Drop-in", "fail", f"The candidate is no drop-in: {'; '.join(differences)}."))
        elif self.drop_in:
            findings.append(Finding("Drop-in", "pass", "It takes the champion's input and answers in the same form."))
        return Decision(tuple(findings), attempt, strict)

    def passes_class_rules(self, comparison: Comparison) -> bool:
        rules = [rule for rule in self.all_rules if rule.per == "class" and rule.blocking]
        return all(
            rule.judge(comparison, self.level, self.level, self.costs).result in ("pass", "not applicable")
            for rule in rules
        )
