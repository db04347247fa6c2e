"""Finding out before any training whether the stores can take its result."""

from urllib.parse import urlsplit

import mlflow

from churnflow.errors import InputError
from churnflow.flavors import Interface
from churnflow.promotion.lock import locked
from churnflow.promotion.registry import Registry
from churnflow.promotion.storage import LATEST_TAGS
from churnflow.tracking import STORE_ERRORS, current_experiment, one_line


def require_usable(registry: Registry) -> None:
    """It tries each kind of call that is needed later. All that it leaves is the registered model, if that is new."""
    client, name, need = registry.client, registry.name, "create the model"
    try:
        if registry.find() is None:
            registry.create()
        need = f"set {len(LATEST_TAGS) + 1} tags on the model"
        with locked(client, name) as still_held:
            tags = registry.get().tags
            free = [key for key in LATEST_TAGS if not tags.get(key)]
            try:
                for key in free:
                    still_held()
                    client.set_registered_model_tag(name, key, "")
            finally:
                for key in set(free) & set(registry.get().tags):
                    still_held()
                    client.delete_registered_model_tag(name, key)
        need = "use logged models, which came with MLflow 3"
        client.search_logged_models([current_experiment()], max_results=1)
    except (*STORE_ERRORS, NotImplementedError) as error:
        raise InputError(
            f"Nothing was trained, since it could not be registered as {name!r}. churnflow has to {need}, and "
            f"MLflow's store answered: {one_line(error) or 'not supported'}"
        ) from error


def require_signature(interface: Interface) -> None:
    is_unity_catalog = "uc" in urlsplit(mlflow.get_registry_uri()).scheme.split("-")
    if is_unity_catalog and not (interface.inputs and interface.outputs):
        raise InputError(
            "Nothing was trained. Unity Catalog takes only models with a signature of inputs and outputs, and the "
            "champion's cannot be widened to the new classes or columns."
        )
