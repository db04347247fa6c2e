"""A search's record in MLflow, a child run per student, and what lets an interrupted search go on."""

import os
import pickle
import shutil
import tempfile
from pathlib import Path
from typing import Any

import cloudpickle
from mlflow import MlflowClient

from churnflow.errors import InputError
from churnflow.search.cohorts import Outcome
from churnflow.tracking import Run, search_everywhere, tag_for

_FOLDER = "churnflow.work_folder"


def interrupted_run(client: MlflowClient, model: str, facts: dict[str, str]) -> str:
    """The latest retrain of the model, if it is unfinished and began from the same `facts`."""
    runs = search_everywhere(client, f"tags.`churnflow.search_of` = '{tag_for(model)}'")
    if not runs or runs[0].info.status == "FINISHED":
        raise InputError(f"There is no interrupted retrain of {model!r} to resume.")
    changed = [name for name, value in facts.items() if runs[0].data.tags.get(f"churnflow.{name}") != value]
    if changed:
        raise InputError(
            f"Cannot resume: the {' and the '.join(changed).replace('_', ' ')} changed. Run without --resume."
        )
    return runs[0].info.run_id


class Journal:
    def __init__(self, run: Run, model: str, facts: dict[str, str]) -> None:
        self.run, self.logged = run, set[str]()
        earlier = run.client.get_run(run.id).data.tags.get(_FOLDER)
        # The folder holds pickles, and its name comes from a store that others may write to.
        ours = earlier and Path(earlier).name.startswith("churnflow-search-") and _is_private(Path(earlier))
        self.folder = Path(str(earlier) if ours else tempfile.mkdtemp(prefix="churnflow-search-"))
        tags = {f"churnflow.{name}": value for name, value in facts.items()}
        run.log(tags=tags | {_FOLDER: self.folder, "churnflow.search_of": tag_for(model)})
        children = f"tags.`mlflow.parentRunId` = '{run.id}'"
        for child in run.client.search_runs([run.info.experiment_id], children, max_results=50_000) if earlier else ():
            if child.info.status == "FINISHED":
                self.logged.add(child.info.run_name)
            else:
                run.client.delete_run(child.info.run_id)

    def outcomes(self) -> dict[str, Outcome]:
        return dict(pickle.loads(file.read_bytes()) for file in self.folder.glob("*.pkl"))

    def keep(self, name: str, outcome: Outcome) -> None:
        file = self.folder / f"{tag_for(name)}.pkl"
        if outcome.scorer is not None and not file.exists():
            file.with_suffix(".part").write_bytes(cloudpickle.dumps((name, outcome)))
            file.with_suffix(".part").rename(file)

    def log(self, name: str, params: dict[str, Any], metrics: dict[str, float], problem: str | None = None) -> None:
        if name not in self.logged:
            self.logged.add(name)
            tags = {"churnflow.problem": problem[:4000]} if problem else {}
            self.run.child(name, tags, failed=bool(problem), params=params, metrics=metrics)

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _is_private(folder: Path) -> bool:
    return folder.is_dir() and (
        os.name == "nt" or (folder.stat().st_uid == os.getuid() and not folder.stat().st_mode & 0o077)
    )
