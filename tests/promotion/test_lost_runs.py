"""What is left of a history when runs are deleted for good, or cannot be read."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from churnflow import history, promote, rollback
from churnflow.models.card import StoredThreshold
from churnflow.promotion import ledger
from churnflow.promotion.records import Record
from churnflow.promotion.registry import Registry
from churnflow.tracking import start_run
from tests.promotion.contests import ROWS, weak_and_strong


def folder_of(store, entry):
    return Path(store.get_run(entry["run_id"]).info.artifact_uri)


def decide(store, times):
    registry = Registry(store, "m")
    for _ in range(times):
        with start_run(store, "a decision") as run:
            ledger.write(registry, Record("decision", "champion", registry.champion(), "1", "No. " * 500), run)


@pytest.fixture
def entries(store):
    """The champions were 1, 2, 3, 2 again and 4. Six decisions followed."""
    weak_and_strong("m", strong=3)
    promote("m", ROWS, "y", candidate=2, champion_threshold=0.4, force="the first")
    promote("m", ROWS, "y", candidate=3, force="to go back from")
    rollback("m")
    promote("m", ROWS, "y", candidate=4, force="the last")
    decide(store, 6)
    return history("m").history


def test_only_the_newest_run_holds_anything_that_no_other_does(store, entries):
    for entry in entries[:-2]:
        shutil.rmtree(folder_of(store, entry))
    assert history("m").history == entries
    shutil.rmtree(folder_of(store, entries[-1]))
    *whole, last = (found := history("m")).history
    assert (whole, last["whole"], "only essentials" in found.notes[0]) == (entries[:-1], False, True)
    assert all(last[key] == entries[-1][key] for key in ("number", "action", "champion", "candidate", "who", "when"))


def test_with_every_run_gone_the_threshold_and_the_way_back_are_known(store, entries):
    for entry in entries:
        shutil.rmtree(folder_of(store, entry))
    state = ledger.read(Registry(store, "m"))
    assert (state.threshold, state.hash_of("2")) == (StoredThreshold(0.4, 1), entries[0]["candidate_hash"])
    assert [rollback("m").champion_version for _ in range(2)] == [2, 1]


def test_runs_that_were_out_of_reach_for_a_while_lose_nothing(store, entries, tmp_path):
    for entry in entries:
        folder_of(store, entry).rename(tmp_path / entry["run_id"])
    decide(store, 6)
    for entry in entries:
        (tmp_path / entry["run_id"]).rename(folder_of(store, entry))
    assert history("m").history[: len(entries)] == entries


@given(st.text(max_size=3000), st.text(max_size=300), st.text(max_size=300))
def test_the_essentials_fit_in_a_tag(reason, who, name):
    hashes = {"champion_hash": "a" * 64, "candidate_hash": "b" * 64, "sketch": ["c" * 12] * 48}
    record = Record("force", "d" * 200, "8", "9", reason * 9, who=who, threshold=StoredThreshold(0.1, name), **hashes)
    text = record.essentials(history="e" * 70)
    found = Record.parse({key: value for key, value in json.loads(text).items() if key != "history"})
    assert len(text) <= 1000
    assert (found.moved, found.candidate, found.candidate_hash) == (True, "9", "b" * 64)
    assert record.reason.startswith(found.reason)
