"""Adding to a saved model what the next retrain needs to know of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlflow.models import Model

from churnflow.data import profiles
from churnflow.data.lineage import Lineage
from churnflow.models.card import KEY, Card


def annotate(
    folder: Path, card: Card, lineage: Lineage, columns: Mapping[str, profiles.Profile], metadata: Mapping[str, Any]
) -> None:
    """For a saved model of any flavor. `metadata` is the owner's own."""
    mlmodel = Model.load(folder)
    mlmodel.metadata = {**metadata, KEY: card.model_dump(mode="json")}
    mlmodel.save(folder / "MLmodel")
    lineage.save(folder)
    profiles.save(columns, folder)
