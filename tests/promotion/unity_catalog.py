"""A SQLite registry that refuses what Databricks documents Unity Catalog to refuse. It is not the real service.

Where editions of those documents differ, it takes the stricter limit.
"""

import re

from mlflow.exceptions import MlflowException
from mlflow.models import Model
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore
from mlflow.tracking._model_registry.utils import _get_store_registry

SCHEME = "uc-stand-in"
MOST_TAGS, LONGEST_KEY, LONGEST_VALUE = 20, 255, 1000


def require(holds, words):
    if not holds:
        raise MlflowException.invalid_parameter_value(words)


def check_tags(tags, present=()):
    require(len({*present, *(tag.key for tag in tags)}) <= MOST_TAGS, f"An object can have {MOST_TAGS} tags.")
    for tag in tags:
        require(not re.search(r"[.,\-=/:]", tag.key), f"The tag key {tag.key} has a character that is not allowed.")
        require(len(tag.key) <= LONGEST_KEY and len(tag.value) <= LONGEST_VALUE, f"The tag {tag.key} is too long.")
        require(tag.value == tag.value.strip(), "A tag cannot start or end with a space.")


class StandIn(SqlAlchemyStore):
    def create_registered_model(self, name, tags=None, *others, **options):
        require(re.fullmatch(r"[^. /]+\.[^. /]+\.[^. /]+", name), "Specify all three levels of the model's name.")
        check_tags(tags or ())
        return super().create_registered_model(name, tags, *others, **options)

    def get_registered_model(self, name):
        model = super().get_registered_model(name)
        model.latest_versions = None
        return model

    def set_registered_model_tag(self, name, tag):
        check_tags([tag], self.get_registered_model(name).tags)
        super().set_registered_model_tag(name, tag)

    def create_model_version(self, name, source, run_id=None, tags=None, *others, **options):
        check_tags(tags or ())
        signature = Model.load(source).signature
        require(signature and signature.inputs and signature.outputs, "A model needs both parts of a signature.")
        return super().create_model_version(name, source, run_id, tags, *others, **options)

    def set_model_version_tag(self, name, version, tag):
        check_tags([tag], self.get_model_version(name, version).tags)
        super().set_model_version_tag(name, version, tag)

    def search_model_versions(self, filter_string=None, max_results=100, order_by=None, page_token=None):
        require(re.fullmatch(r"name ?= ?'[^']+'", filter_string or ""), "Versions can be searched by name only.")
        found = super().search_model_versions(filter_string, max_results, order_by, page_token)
        for version in found:
            version._tags = {}
        return found

    def get_latest_versions(self, *_, **__):
        require(False, "There are no stages.")

    transition_model_version_stage = get_latest_versions


_get_store_registry().register(SCHEME, lambda store_uri, **_: StandIn(store_uri.replace(SCHEME, "sqlite", 1)))
