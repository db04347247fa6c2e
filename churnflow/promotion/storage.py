"""Where a model's history is kept.

A registry may hold only a few short tags, and runs get deleted. So each run that adds a record stores the whole
history so far. The registry has the essentials of the latest records, and of each version's own, each with the URI of
such a file.
"""

import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from churnflow.promotion.records import FORMAT, Record, require_known_format
from churnflow.promotion.registry import Registry
from churnflow.tracking import Run, download

# Unity Catalog allows an object as few as 20 tags, and no dots in their keys.
LATEST_TAGS = tuple(f"churnflow_history_{slot}" for slot in range(5))
DECISION_TAG, PROMOTION_TAG = "churnflow_decision", "churnflow_promotion"
_FORMAT_1_TAG = "churnflow.history."
_MOST_UNREAD = 20


@dataclass
class History:
    """The records of every alias by their number, gathered from the newest source to the oldest.

    Attributes:
        unread: Files that could not be read. They may be in another tracking store, or closed to this user, so each
            new file lists them for those who can.
    """

    records: dict[int, Record] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)

    @property
    def last(self) -> int:
        return max(self.records, default=0)

    @property
    def is_whole(self) -> bool:
        return len(self.records) == self.last and all(record.whole for record in self.records.values())

    def add(self, record: Record) -> None:
        """The newer source knows better how a move ended."""
        known = self.records.setdefault(record.number, record)
        if record.whole and not known.whole:
            self.records[record.number] = replace(record, state=known.state)

    def add_tags(self, values: Sequence[str]) -> list[str]:
        """Returns the files that they name, newest first."""
        contents = sorted(map(json.loads, filter(None, values)), key=lambda content: -content["number"])
        files = [content.pop("history") for content in contents]
        for content in contents:
            self.add(Record.parse(content))
        return files

    def add_newest(self, files: Sequence[str]) -> bool:
        """Read the first of the files that can be read, which makes the older ones needless."""
        for file in dict.fromkeys(file for file in files if file not in self.unread):
            if (content := _read_file(file)) is None:
                self.unread.append(file)
                continue
            for entry in content["records"]:
                self.add(Record.parse(entry))
            for other in content["unread"]:
                if not self.is_whole:
                    self.add_newest([other])
            return True
        return False


def read(registry: Registry, tags: Mapping[str, str]) -> History:
    """`tags` are the registered model's."""
    history = History()
    files = history.add_tags([tags.get(key, "") for key in LATEST_TAGS])
    if files and not history.add_newest(files):
        keys = DECISION_TAG, PROMOTION_TAG
        own = [version.tags.get(key, "") for version in registry.versions_with_tags() for key in keys]
        history.add_newest(history.add_tags(own))
    for key, text in tags.items():
        if key.startswith(_FORMAT_1_TAG):
            history.add(Record.parse(json.loads(text)))
    return history


def _read_file(uri: str) -> dict[str, Any] | None:
    with TemporaryDirectory() as scratch:
        if (path := download(uri, scratch)) is None:
            return None
        content = json.loads(gzip.decompress(Path(path).read_bytes()))
    require_known_format(content)
    return content


def write_file(run: Run, history: History) -> str:
    """Returns its URI."""
    records = [asdict(record) for _, record in sorted(history.records.items())]
    unread = [] if history.is_whole else history.unread[:_MOST_UNREAD]
    content = json.dumps({"format": FORMAT, "unread": unread, "records": records})
    run.log_bytes(gzip.compress(content.encode(), 5), file := f"history_{history.last:06d}.json.gz")
    return f"runs:/{run.id}/{file}"


def tag_model(registry: Registry, record: Record, file: str, last: int) -> None:
    """In the place of the oldest record there. `last` is the newest record's number."""
    if record.number > last - len(LATEST_TAGS):
        key = LATEST_TAGS[record.number % len(LATEST_TAGS)]
        registry.client.set_registered_model_tag(registry.name, key, record.essentials(history=file))


def tag_version(registry: Registry, record: Record, file: str) -> None:
    """Between them, the versions then know who followed whom, also when every run is gone."""
    if record.action != "rollback" and record.candidate and registry.version(record.candidate):
        key = PROMOTION_TAG if record.moved else DECISION_TAG
        registry.client.set_model_version_tag(registry.name, record.candidate, key, record.essentials(history=file))
