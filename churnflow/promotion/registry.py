"""One registered model: its versions and its aliases."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from churnflow.errors import InputError
from churnflow.models.contents import content_hash
from churnflow.models.loading import fetch
from churnflow.tracking import Run, pages

CHALLENGER = "challenger"


@dataclass(frozen=True)
class Registry:
    """`alias` is the production alias. Versions are strings, whatever the store gives."""

    client: MlflowClient
    name: str
    alias: str = "champion"

    def __post_init__(self) -> None:
        if not self.name.strip() or re.search(r"[/:@%?#]", self.name):
            raise InputError(f"A model's name cannot be empty or hold any of / : @ % ? #, got {self.name!r}.")
        if not re.fullmatch(r"[\w\-]{1,200}", self.alias) or re.fullmatch(
            rf"(?i:latest|v\d+)|{CHALLENGER}", self.alias
        ):
            raise InputError(f"{self.alias!r} cannot be the production alias. Use letters, digits, _ and -.")

    def uri(self, version: str) -> str:
        return f"models:/{self.name}/{version}"

    def content(self, version: str) -> str | None:
        """The hash of a version's files as the registry gives them now. None if it has none."""
        with TemporaryDirectory(prefix="churnflow-") as scratch, suppress(InputError):
            return content_hash(fetch(self.uri(version), "The model", scratch))
        return None

    def find(self) -> Any:
        """The registered model, or None if there is none that this user may read. A server may not say which."""
        try:
            return self.client.get_registered_model(self.name)
        except MlflowException as error:
            if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "PERMISSION_DENIED"):
                return None
            raise

    def get(self) -> Any:
        if (model := self.find()) is None:
            raise InputError(
                f"There is no registered model {self.name!r} that you may read. "
                "Make a first champion with `churnflow train`."
            )
        return model

    def create(self) -> None:
        try:
            self.client.create_registered_model(self.name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise

    def versions(self) -> list[Any]:
        """Unity Catalog searches by name only, and leaves out the tags."""
        # A filter has no way to quote a quote.
        pattern = re.sub(r"['\"\\]", "_", self.name)
        query = f"name {'=' if pattern == self.name else 'LIKE'} '{pattern}'"
        return [found for found in pages(partial(self.client.search_model_versions, query)) if found.name == self.name]

    def versions_with_tags(self) -> list[Any]:
        return list(filter(None, (self.version(str(found.version)) for found in self.versions())))

    def version(self, version: str) -> Any:
        """None for one that does not exist."""
        try:
            return self.client.get_model_version(self.name, version)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise

    def resolve(self, reference: str | int) -> str:
        """A version number or an alias, as an existing version."""
        text, aliases = str(reference).lstrip("@"), self.get().aliases
        version = str(int(text)) if text.isdecimal() else aliases.get(text)
        if version is None or self.version(str(version)) is None:
            raise InputError(f"The model {self.name!r} has no {'version' if text.isdecimal() else 'alias'} {text!r}.")
        return str(version)

    def champion(self, model: Any = None) -> str | None:
        """The production alias's version, or else the newest in the legacy Production stage."""
        model = model or self.find()
        if model is None:
            return None
        if self.alias in model.aliases:
            return str(model.aliases[self.alias])
        staged = [version for version in model.latest_versions or () if version.current_stage == "Production"]
        return str(staged[0].version) if staged and self.alias == "champion" else None

    def require_champion(self, advice: str) -> str:
        if (version := self.champion(self.get())) is None:
            raise InputError(f"The model {self.name!r} has no version with the alias {self.alias!r}. {advice}")
        return version

    def point(self, version: str) -> None:
        self.client.set_registered_model_alias(self.name, self.alias, version)

    def register(self, folder: Path, run: Run, tags: Mapping[str, str]) -> str:
        """Upload a saved model and make it a new version, with no alias."""
        logged = self.client.create_logged_model(run.info.experiment_id, "model", source_run_id=run.id)
        mlmodel = Model.load(folder)
        mlmodel.run_id, mlmodel.model_id, mlmodel.artifact_path = (
            run.id,
            logged.model_id,
            logged.artifact_location,
        )
        mlmodel.save(folder / "MLmodel")
        self.client.log_model_artifacts(logged.model_id, str(folder))
        self.client.finalize_logged_model(logged.model_id, "READY")
        with warnings.catch_warnings(action="ignore"):
            made = self.client.create_model_version(
                self.name, logged.model_uri, run.id, tags=dict(tags), model_id=logged.model_id
            )
        return str(made.version)
