"""When a candidate may replace the champion. Nothing here touches a registry."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from churnflow.comparison import Comparison, Costs, Objective, OwnMetric, own
from churnflow.comparison.comparing import require_scores
from churnflow.comparison.metrics import METRICS, SERVING_METRICS
from churnflow.comparison.objectives import GAINS, gain_of, title_of
from churnflow.comparison.quality import QUALITIES
from churnflow.errors import InputError, unknown
from churnflow.promotion.decision import Decision, Finding
from churnflow.promotion.rules import Rule, own_or_name
from churnflow.settings import Settings


class Policy(Settings):
    """The default rules, and any further `rules`.

    Attributes:
        objective: What must not get worse: a name, or your own metric. `retrain` selects on it too.
        margin: How much worse the objective may be shown to be, at most.
        class_margin: The recall that no class may be shown to lose. None drops that rule.
        drop_in: Require the champion's inputs, output form and flavor.
        defaults: False leaves only `rules`, `drop_in` and any golden cases.
        metrics: Your own. One called `profit` gives rules `candidate_profit`, `profit_change` and so on.
    """

    objective: str | OwnMetric = "accuracy"
    costs: Costs | None = None
    margin: float = Field(default=0.005, ge=0)
    class_margin: float | None = Field(default=0.05, ge=0, le=1)
    level: float = Field(default=0.95, ge=0.5, lt=1)
    drop_in: bool = True
    defaults: bool = True
    rules: tuple[Rule, ...] = Field(default=(), max_length=200)
    metrics: tuple[OwnMetric, ...] = Field(default=(), max_length=50)

    @field_validator("objective", mode="before")
    @classmethod
    def _own_objective(cls, given: Any) -> Any:
        return own_or_name(given)

    @field_validator("metrics", mode="before")
    @classmethod
    def _own_metrics(cls, given: Any) -> Any:
        return tuple(own.by_name(given or ()).values())

    @model_validator(mode="after")
    def _sound(self) -> Self:
        mine = {
            name: metric for key, one in self.own_metrics.items() for name, metric in own.metrics_of(key, one).items()
        }
        if taken := sorted(mine.keys() & METRICS.keys()):
            raise ValueError(f"churnflow has a metric {taken[0]!r} of its own. Give yours another `name`.")
        self._check_objective()
        for rule in self.rules:
            if rule.metric_name not in (names := [*METRICS, *SERVING_METRICS, *mine]):
                raise unknown("metric", rule.metric_name, names)
        needs = {need for rule in self.rules for need in rule.needs}
        if self.costs is None and (self.objective == "cost" or "costs" in needs):
            raise ValueError("Costs must be given, as in `costs: {false_negative: 20, false_positive: 1}`.")
        if not (self.defaults or any(rule.blocking for rule in self.rules)):
            raise ValueError("A policy without the default rules needs a blocking rule of its own.")
        return self

    def _check_objective(self) -> None:
        name, known = self.objective_name, [*GAINS, *QUALITIES, *self.own_metrics]
        if name not in known and name in (*METRICS, *SERVING_METRICS) and not name.endswith(("_change", "_saving")):
            raise ValueError(
                f"The objective says how good a model is, and {name} does not. Put it in a rule, as in "
                f"`rules: [{{metric: {name}, at_most: 0.1}}]`."
            )
        if name not in known:
            raise unknown("objective", name, known)
        if self.margin > 1 and self.own_objective is None:
            raise ValueError(f"The margin is a fraction, such as 0.005 for half a point, got {self.margin:g}.")

    @property
    def own_metrics(self) -> dict[str, OwnMetric]:
        """By name, wherever the policy mentions them."""
        given = *self.metrics, self.objective, *(rule.metric for rule in self.rules)
        return own.by_name([one for one in given if isinstance(one, OwnMetric)])

    @property
    def objective_name(self) -> str:
        return self.objective.name if isinstance(self.objective, OwnMetric) else self.objective

    @property
    def own_objective(self) -> OwnMetric | None:
        return self.own_metrics.get(self.objective_name)

    @property
    def judges_scores(self) -> bool:
        return bool(mine.takes_scores) if (mine := self.own_objective) else self.objective_name in QUALITIES

    @property
    def goal(self) -> Objective:
        """What decisions are judged by. Under an objective of another kind, that is accuracy."""
        name = self.objective_name if self.objective_name in GAINS else "accuracy"
        return Objective.load({"name": name, "costs": self.costs})

    def judged_by(self, cutoffs: Sequence[float]) -> str:
        """The objective's name. An order of rows within a band is no gain, so with cut-offs it is theirs."""
        return f"cutoff_{self.goal.name}" if cutoffs and not self.own_objective else self.objective_name

    @property
    def needs_baseline(self) -> bool:
        return self.defaults or any(rule.blocking and rule.needs_baseline for rule in self.rules)

    @property
    def needs_serving_cost(self) -> bool:
        return any(rule.metric_name in SERVING_METRICS for rule in self.rules)

    @property
    def named_values(self) -> list[str]:
        """The classes and slice values that rules single out."""
        return [rule.only for rule in self.rules if rule.only is not None]

    def measuring(self, comparison: Comparison) -> Comparison:
        """The comparison with this policy's costs and own metrics."""
        return comparison.extended(metrics=self.own_metrics, costs=self.costs)

    def check_inputs(self, comparison: Comparison) -> None:
        """Refuse a comparison that lacks an option or scores which the policy needs, however many rows it had."""
        name, quality = self.objective_name, QUALITIES.get(self.objective_name)
        needs = {f"The objective {name}": quality.needs if quality else ()}
        needs |= {f"The rule on {rule.metric_name}": rule.needs for rule in self.rules if rule.blocking}
        for what, own_needs in needs.items():
            for need, option in (("alert_rate", "--alert-rate"), ("cutoffs", "--cutoffs")):
                if need in own_needs and not comparison.overall.has(need):
                    raise InputError(f"{what} needs {option}.")
        if self.judges_scores:
            require_scores(comparison.coded, f"The objective {name}", of_positive=False)

    def rules_for(self, comparison: Comparison) -> list[Rule]:
        if not self.defaults:
            return list(self.rules)
        name, cutoffs = self.judged_by(comparison.cutoffs), comparison.cutoffs
        rules = [*self._gain_rules(name, comparison), *self._class_rules(comparison)]
        if cutoffs and name not in (self.objective_name, f"cutoff_{self.objective_name}"):
            rules.append(self._gain_rules(self.objective_name, comparison)[0])
        elif cutoffs and self.own_objective:
            rules.append(Rule(metric="cutoff_accuracy_change", at_least=-0.005, name="No worse at the cut-offs"))
        return [*rules, self._baseline_rule(comparison), *self.rules]

    def _baseline_rule(self, comparison: Comparison) -> Rule:
        # Each right answer in a new class is a flip, so the better model would have the more churn.
        if comparison.coded.has_new_class:
            words = "No more bad churn than the baseline"
            return Rule(metric="bad_churn_saving", at_least=0, reads="doubt", name=words)
        ratio = "band_churn" if comparison.cutoffs else "score_shift" if self.judges_scores else "churn"
        words = f"No more {ratio.replace('_', ' ')} than the baseline"
        return Rule(metric=f"{ratio}_ratio", at_most=1, reads="doubt", name=words)

    def _gain_rules(self, name: str, comparison: Comparison) -> list[Rule]:
        gain, title = gain_of(name), title_of(name)
        if name == self.objective_name and (mine := self.own_objective):
            sign = mine.sign(own.answered(comparison.rows, "champion"))
        else:
            sign = QUALITIES[name].sign if name in QUALITIES else 1
        no_worse: dict[str, Any] = {"at_least": -self.margin} if sign > 0 else {"at_most": self.margin}
        better: dict[str, Any] = {"above" if sign > 0 else "below": 0}
        words = "Wins exceed losses" if name == "accuracy" else f"Better on {title}"
        return [
            Rule(metric=gain, name=f"No worse on {title}", **no_worse),
            # Without this, a run of promotions that each lose a little would drift down.
            Rule(metric=gain, reads="estimate", name=words, **better),
        ]

    def _class_rules(self, comparison: Comparison) -> list[Rule]:
        if self.class_margin is None or not self.defaults:
            return []
        limits: dict[str, Any] = {"at_least": -self.class_margin, "unsettled_beyond": -2 * self.class_margin}
        names = {"class": "No class loses recall"}
        # Accuracy at a low cut-off rises when a model simply raises fewer alerts.
        names |= {"class_at_cutoff": "No class loses recall at a cut-off"} if comparison.class_at_cutoff_views else {}
        return [Rule(metric="accuracy_change", per=per, reads="doubt", name=names[per], **limits) for per in names]

    def decide(self, comparison: Comparison, *, attempt: int = 1, differences: Sequence[str] | None = None) -> Decision:
        """Judge a comparison.

        Args:
            attempt: How many candidates have met this champion on these rows. The k-th gets 1/k² of
                the first's chance of a false pass, so that the chances have a finite sum.
            differences: Ways in which the candidate is no drop-in. None when there are no models to check.
        """
        strict, comparison = 1 - (1 - self.level) / attempt**2, self.measuring(comparison)
        findings = [rule.judge(comparison, self.level, strict) for rule in self.rules_for(comparison)]
        if golden := comparison.golden:
            findings.append(Finding("Golden cases", "pass" if golden.broken.empty else "fail", golden.summary))
        if self.drop_in and differences is None:
            findings.append(Finding("Drop-in", "not applicable", "Only predictions were compared, not models."))
        elif self.drop_in and differences:
            findings.append(Finding("Drop-in", "fail", f"The candidate is no drop-in: {'; '.join(differences)}."))
        elif self.drop_in:
            findings.append(Finding("Drop-in", "pass", "It takes the champion's input and answers in the same form."))
        return Decision(tuple(findings), attempt, strict, self.judged_by(comparison.cutoffs))

    def passes_class_rules(self, comparison: Comparison) -> bool:
        mine = (rule for rule in self.rules if rule.per in ("class", "class_at_cutoff") and rule.blocking)
        comparison = self.measuring(comparison)
        findings = (rule.judge(comparison, self.level, self.level) for rule in (*self._class_rules(comparison), *mine))
        return all(finding.result in ("pass", "not applicable") for finding in findings)
