"""What import-linter cannot check of the code's layout."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import entry_points, packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from churnflow.runtime import archive
from tests.helpers import ROOT


def test_only_adapters_test_for_a_flavor_or_its_library():
    adapters = [point.load() for point in entry_points(group="churnflow.flavors")]
    names = {name for adapter in adapters for name in (*adapter.flavors, *adapter.packages)}
    found = []
    for file in (file for file in (ROOT / "churnflow").rglob("*.py") if "flavors" not in file.parts):
        tests = (
            node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Compare | ast.MatchValue)
        )
        constants = (part for node in tests for part in ast.walk(node) if isinstance(part, ast.Constant))
        found += [f"{file.name}:{part.lineno}" for part in constants if part.value in names]
    assert found == []


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "test" for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"] + extras}
    nodes = [node for file in (ROOT / "churnflow").rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    modules = {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    modules |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    libraries = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"churnflow"}
    providers = packages_distributions()
    assert [name for name in libraries if declared.isdisjoint(map(canonicalize_name, providers[name]))] == []


def test_trials_load_no_mlflow():
    modules = "search.tuning", "search.cohorts", "students.naming", "students.pretrained.cohort"
    code = "".join(f"import churnflow.{name}; " for name in modules) + "import sys; print('mlflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_stored_tags_and_field_names_never_change():
    """A field may be added, with a default. To rename an attribute, give it its stored name in the archive."""
    assert {tag: " ".join(archive.stored_fields(tag)) for tag in archive.TYPES} == {
        "NumberColumn": "name center scale squash flag_missing dates",
        "CategoryColumn": "name categories ignores_case",
        "TableEncoder": "inputs columns",
        "TextEncoder": "column vocabulary length",
        "ArrayEncoder": "shape dtype",
        "RawEncoder": "columns",
        "Inputs": "columns types tensor shape categories container images",
        "Form": "fields container names types label_threshold source label_prefix",
        "Single": "classes encoder scorer threshold",
        "Pool": "models shares power floor",
        "Mixture": "classes pools threshold",
        "Guarded": "classes champion expert bonus stakes threshold max_lead keeps_scores",
        "ScoreGuard": "classes champion ensemble bonus threshold cutoffs positive scale",
        "Reader": "inputs form classes scores threshold rethreshold call labels_from_scores",
        "Outside": "classes reader zipped requirements",
        "Dense": "weights",
        "Bins": "columns starts widths",
        "Embedded": "bins network",
        "Trees": "text categories",
        "TorchProgram": "program weights architecture",
        "Transformer": "task files weights options",
        "Estimator": "pickled libraries order gives_logits skops_types",
        "KerasModel": "saved gives_logits",
    }
