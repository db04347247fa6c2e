"""Judging a registered candidate and acting on the verdict, for `retrain` and `promote` alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from churnflow.data.dataset import Dataset
from churnflow.evaluator.judging import REPORT, log_files
from churnflow.evaluator.options import Options
from churnflow.models.drop_in import differences
from churnflow.models.model import Model
from churnflow.promotion import ledger, records, tries
from churnflow.promotion.decision import Decision, Finding
from churnflow.promotion.policy import Policy
from churnflow.promotion.records import Record, sketch_of
from churnflow.promotion.refit import refit_findings
from churnflow.promotion.registry import Registry
from churnflow.report.page import Context
from churnflow.runtime.predictions import Predictions
from churnflow.tracking import Run, json_ready
from churnflow.workflows import advice
from churnflow.workflows.measuring import measure
from churnflow.workflows.report_files import ReportFiles
from churnflow.workflows.results import PromoteResult

BASELINE_TAG, FORMAT_1_BASELINE_TAG = "churnflow_baseline", "churnflow.baseline"
_FROM_RECORD = "data_hash", "champion_hash", "candidate_hash", "refit", "alias", "report", "who", "when"
_IN_HISTORY = (
    "rows",
    "champion_accuracy",
    "candidate_accuracy",
    "baseline_accuracy",
    "accuracy_change",
    "churn",
    "bad_churn",
    "churn_ratio",
    "roc_auc_change",
    "score_shift",
    "band_churn",
)


@dataclass(frozen=True, kw_only=True)
class Gate:
    """`again` are the options with which `promote` would repeat this judging."""

    registry: Registry
    champion: Model
    champion_version: str
    rows: Dataset
    golden: Dataset | None
    options: Options
    policy: Policy
    pyfunc_only: bool
    report_files: ReportFiles
    again: dict[str, Any]

    def meet(
        self,
        run: Run,
        candidate: Model,
        version: str,
        answers: dict[str, Predictions],
        context: Context,
        *,
        move: bool,
        rehearsed: bool,
        record: bool = True,
        force: str | None = None,
        doubts: Sequence[Finding] = (),
    ) -> PromoteResult:
        """`answers` are those on the rows, by role. With `rehearsed`, some of the candidate's are its rehearsal's.

        `doubts` join the rules' findings. With `move`, a passing or forced candidate becomes champion. Without
        `record` the registry is untouched.
        """
        doubts = [*doubts, *refit_findings(candidate.loaded.rehearsal if rehearsed else None)]
        comparison = measure(
            self.champion, candidate, self.rows, answers, options=self.options, policy=self.policy, golden=self.golden
        )
        entry = replace(self._entry(run, candidate, version, comparison.metrics), refit=rehearsed)
        attempt = tries.count(run, self.registry.name, entry, ledger.read(self.registry).records)
        gaps = differences(self.champion, candidate, self.rows.examples, pyfunc_only=self.pyfunc_only)
        decision = self.policy.decide(comparison, attempt=attempt, differences=gaps).with_findings(*doubts)
        context = replace(context, title=f"{self.registry.name}: version {version} against {self.champion_version}")
        details = {
            "policy": self.policy.model_dump(mode="json"),
            "metrics": comparison.metrics,
            "positive": comparison.positive,
            "model": self.registry.name,
            "champion_version": int(self.champion_version),
            "candidate_version": int(version),
            **{name: getattr(entry, name) for name in _FROM_RECORD},
        }

        def publish(decision: Decision) -> None:
            columns, page = [*self.champion.known_inputs, *candidate.known_inputs], replace(context, decision=decision)
            self.report_files.write(log_files(run, comparison, self.rows, columns, self.options, page))
            log_verdict(decision, moved=False)

        def log_verdict(decision: Decision, moved: bool) -> None:
            run.log_json(details | decision.to_dict() | {"promoted": moved, "format": records.FORMAT}, "decision.json")
            run.log(tags={"verdict": decision.verdict, "churnflow.promoted": moved})

        # The evidence is stored before the alias moves, so that no champion lacks it.
        run.log(comparison.metrics)
        publish(decision)
        entry = replace(entry, verdict=decision.verdict, reason=decision.summary)
        if move and decision.verdict == "promote":
            entry = replace(entry, action="promote")
        elif move and force:
            entry = replace(entry, action="force", reason=force)
        stored = ledger.write(self.registry, entry, run) if record else entry
        if stored.reason != entry.reason:
            decision = decision.with_findings(Finding("Same models", "unsettled", stored.reason))
            publish(decision)
        if stored.moved:
            log_verdict(decision, moved=True)
            step = advice.after_move(self.registry, self.champion_version, version, forced=stored.action == "force")
        else:
            step = advice.after_verdict(self.registry, decision, {"candidate": version, **self.again})
        return PromoteResult(
            metrics=comparison.metrics,
            verdict=decision.verdict,
            run_id=run.id,
            champion_version=int(self.champion_version),
            candidate_version=int(version),
            promoted=stored.moved,
            report=str(self.report_files.report or entry.report),
            notes=[*context.notes, step],
            comparison=comparison,
            decision=decision,
        )

    def _entry(self, run: Run, candidate: Model, version: str, metrics: dict[str, float]) -> Record:
        """The history's record of this judging, still without its verdict."""
        return Record(
            action="decision",
            alias=self.registry.alias,
            champion=self.champion_version,
            candidate=version,
            reason="",
            metrics=json_ready({name: metrics[name] for name in _IN_HISTORY if name in metrics}),
            data_hash=self.rows.digest,
            sketch=sketch_of(self.rows.feature_hashes(self.champion.inputs.columns)),
            champion_hash=self.champion.loaded.content,
            candidate_hash=candidate.loaded.content,
            threshold=candidate.declared_threshold,
            run_id=run.id,
            report=run.link(REPORT),
        )
