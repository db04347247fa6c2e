"""The check on a refit, which has no rows left to be judged on: it must behave like the model that was."""

from churnflow.data.rehearsal import Rehearsal
from churnflow.promotion.decision import Finding

# Newer rows move a model further, so its churn may be this many times the rehearsal's, and this much more.
_MOST_TIMES, _MOST_MORE = 2, 0.02


def refit_findings(rehearsal: Rehearsal | None) -> list[Finding]:
    if rehearsal is None or rehearsal.churn is None:
        return []
    refit, rehearsed = rehearsal.churn
    reason = (
        "The candidate is a refit on every row, and the figures are its rehearsal's. On rows that both trained on, it "
        f"changes {refit:.2%} of the champion's answers and the rehearsed model {rehearsed:.2%}"
    )
    if refit <= _MOST_TIMES * rehearsed + _MOST_MORE:
        return [Finding("Refit", "pass", f"{reason}.")]
    return [Finding("Refit", "unsettled", f"{reason}, which is too far apart for those figures to hold.")]
