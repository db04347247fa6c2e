"""The check on a refit, which has no rows left to be judged on: it must behave like the model that was."""

from churnflow.data.rehearsal import Rehearsal
from churnflow.promotion.decision import Finding

# Newer rows move a model further, so its churn may be this many times the rehearsal's, and this much more.
_MOST_TIMES, _MOST_MORE = 2, 0.02
# Where the champion is poor, even a broken refit has no more churn than that. It does differ from the rehearsed model.
_MOST_APART = 0.15


def refit_findings(rehearsal: Rehearsal | None) -> list[Finding]:
    if rehearsal is None or rehearsal.likeness is None:
        return []
    refit, rehearsed, disagreement = rehearsal.likeness
    reason = (
        "The candidate is a refit on every row, and the figures are its rehearsal's. On rows that both trained on, it "
        f"changes {refit:.2%} of the champion's answers and the rehearsed model {rehearsed:.2%}. "
        f"The two differ on {disagreement:.2%}"
    )
    if refit <= _MOST_TIMES * rehearsed + _MOST_MORE and disagreement <= rehearsed + _MOST_APART:
        return [Finding("Refit", "pass", f"{reason}.")]
    return [Finding("Refit", "unsettled", f"{reason}, which is too far apart for those figures to hold.")]
