"""Counting the candidates that have met one champion on the same rows.

A dry run writes nothing to the registry, so every try is marked on its run.
"""

import json
import time
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from churnflow.promotion.records import Record, overlap
from churnflow.tracking import Run, search_everywhere, tag_for

_CONTEST, _TRY = "churnflow.contest", "churnflow.try"


class _Try(NamedTuple):
    when: float
    candidate: str | None
    content: str | None
    sketch: list[str]

    @classmethod
    def of(cls, record: Record, when: float) -> "_Try":
        return cls(when, record.candidate, record.candidate_hash, record.sketch)


def count(run: Run, model: str, entry: Record, history: Sequence[Record]) -> int:
    """Mark the run with the entry's try, and give its candidate's place among all those tried."""
    contest, own = tag_for(json.dumps([model, entry.champion, entry.champion_hash])), _Try.of(entry, time.time())
    # Marked first, so that of two tries at once at least one sees the other.
    run.log(tags={_CONTEST: contest, _TRY: json.dumps(own._asdict())})
    runs = search_everywhere(run.client, f"tags.`{_CONTEST}` = '{contest}'", deleted=True)
    marked = {found.info.run_id: _Try(**json.loads(found.data.tags[_TRY])) for found in runs}
    # The history also has tries whose runs are in another tracking store, or gone.
    recorded = [
        _Try.of(record, datetime.fromisoformat(record.when).timestamp())
        for record in history
        if record.champion == entry.champion and (record.run_id not in marked or record.run_id == run.id)
    ]
    tries = sorted([*marked.values(), *recorded], key=lambda found: found.when)
    # A version whose files were replaced is another candidate.
    rivals = [(found.candidate, found.content or own.content) for found in tries if overlap(found.sketch, own.sketch)]
    return list(dict.fromkeys([*rivals, (own.candidate, own.content)])).index((own.candidate, own.content)) + 1
