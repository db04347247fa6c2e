"""Judging a registered candidate and acting on the verdict, for `retrain` and `promote` alike."""

import shlex
from dataclasses import dataclass, replace
from typing import Any

from churnflow.data.dataset import Dataset
from churnflow.data.fingerprints import hash_features
from churnflow.evaluator.judging import REPORT, judge, log_files
from churnflow.evaluator.options import Options
from churnflow.models.drop_in import differences
from churnflow.models.model import Model
from churnflow.promotion import ledger
from churnflow.promotion.decision import Decision, Finding
from churnflow.promotion.policy import Policy
from churnflow.promotion.records import Record, sketch_of
from churnflow.promotion.registry import Registry
from churnflow.report.page import Context
from churnflow.runtime.answers import Answers
from churnflow.tracking import Run, json_ready
from churnflow.workflows.copies import Copies
from churnflow.workflows.result import Result

BASELINE_TAG = "churnflow.baseline"
_IN_HISTORY = (
    "rows",
    "champion_accuracy",
    "candidate_accuracy",
    "accuracy_change",
    "churn",
    "bad_churn",
    "churn_ratio",
)


@dataclass(frozen=True)
class Gate:
    registry: Registry
    champion: Model
    champion_version: str
    rows: Dataset
    options: Options
    policy: Policy
    pyfunc_only: bool
    copies: Copies

    def meet(
        self,
        run: Run,
        candidate: Model,
        version: str,
        known: dict[str, Answers],
        context: Context,
        *,
        move: bool,
        record: bool = True,
        force: str | None = None,
    ) -> Result:
        """`known` holds the champion's answers on the rows, and any baseline's.

        With `move`, a passing or forced candidate becomes champion. Without `record` the registry is untouched.
        """
        comparison = judge(self.rows, known | {"candidate": candidate.answer(self.rows.features)}, self.options)
        sketch = sketch_of(hash_features(self.rows.features, self.champion.inputs.columns))
        attempt = ledger.read(self.registry).attempt(version, sketch)
        gaps = differences(self.champion, candidate, self.rows, pyfunc_only=self.pyfunc_only)
        decision = self.policy.decide(comparison, attempt=attempt, differences=gaps)
        context = replace(context, title=f"{self.registry.name}: version {version} against {self.champion_version}")
        details: dict[str, Any] = {
            "policy": self.policy.model_dump(mode="json"),
            "metrics": comparison.metrics,
            "data_hash": self.rows.digest,
        }
        details |= {
            "model": self.registry.name,
            "champion_version": int(self.champion_version),
            "candidate_version": int(version),
        }

        def publish(decision: Decision, moved: bool) -> None:
            self.copies.write(log_files(run, comparison, self.rows, self.options, replace(context, decision=decision)))
            log_verdict(decision, moved)

        def log_verdict(decision: Decision, moved: bool) -> None:
            run.log_json(details | decision.to_dict() | {"promoted": moved, "format": 1}, "decision.json")
            run.log(tags={"verdict": decision.verdict, "churnflow.promoted": moved})

        # The evidence is stored before the alias moves, so that no champion lacks it.
        run.log(comparison.metrics)
        publish(decision, moved=False)
        action: Any = "promote" if move and decision.verdict == "promote" else "force" if move and force else "decision"
        entry = Record(
            action,
            self.registry.alias,
            self.champion_version,
            version,
            force if action == "force" and force else decision.summary,
            decision.verdict,
            metrics=json_ready({name: comparison.metrics[name] for name in _IN_HISTORY if name in comparison.metrics}),
            data_hash=self.rows.digest,
            sketch=sketch,
            run_id=run.id,
            report=run.link(REPORT),
        )
        stored = ledger.write(self.registry, entry, details | decision.to_dict()) if record else entry
        if stored.champion != entry.champion:
            decision = replace(
                decision, findings=(*decision.findings, Finding("Same champion", "unsettled", stored.reason))
            )
            publish(decision, moved=False)
        elif stored.moved:
            log_verdict(decision, moved=True)
        return Result(
            comparison.metrics,
            decision.verdict,
            run.id,
            int(self.champion_version),
            int(version),
            stored.moved,
            str(self.copies.report or entry.report),
            [*context.notes, self._next_step(decision, version, stored)],
            {},
            comparison,
            decision,
        )

    def _next_step(self, decision: Decision, version: str, stored: Record) -> str:
        name, alias = self.registry.name, self.registry.alias
        same = f"--model {shlex.quote(name)}" + f" --alias {alias}" * (alias != "champion")
        if stored.moved:
            forced = ", by force" if stored.action == "force" else ""
            staged = self.registry.version(self.champion_version).current_stage == "Production"
            stage = f" Stages are left alone, so production must load models:/{name}@{alias} to get it." * staged
            return f"Version {version} is now {name}@{alias}{forced}.{stage} To undo that: churnflow rollback {same}"
        stays = f"The alias {alias!r} has not moved."
        if decision.verdict == "promote":
            rest = f"--candidate {version} --data FILE --target {shlex.quote(str(self.rows.target))}"
            return f"{stays} To move it: churnflow promote {same} {rest}"
        if decision.verdict == "inconclusive":
            return (
                f"{stays} Label more rows that neither model has seen, then judge version {version} on "
                "them with churnflow promote."
            )
        return f"{stays} The report shows where the candidate loses; more or newer training rows are the usual remedy."
