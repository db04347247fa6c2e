import base64
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import churnflow
from churnflow.report import markdown
from churnflow.report.page import Context, render
from tests.helpers import command, numbers, register, strict_json, unbalanced_traffic

TABLE = numbers(600)
X = TABLE[["p", "q", "r"]]
OLD, PLAIN, NEW = (LogisticRegression().fit(X[:rows], TABLE.y[:rows]) for rows in (12, 30, 600))
EXPECTED = churnflow.compare(TABLE.y, *(model.predict_proba(X) for model in (OLD, NEW, PLAIN))).metrics
STORED = TABLE.assign(old=OLD.predict(X), new=NEW.predict(X), plain=PLAIN.predict(X))


def evaluate(*arguments, config, **options):
    with mlflow.start_run() as run:
        options = {"model_type": "classifier", "evaluators": "churn", "targets": "y"} | options
        return mlflow.models.evaluate(*arguments, evaluator_config=config, **options), run.info.run_id


@pytest.mark.parametrize("candidate", ["uri", "pyfunc", "callable"])
def test_models_are_compared_and_each_metric_is_logged_once(candidate, store):
    for model, alias in ((OLD, "champion"), (PLAIN, None), (NEW, None)):
        register("m", mlflow.sklearn, model, alias)
    model = {"uri": "models:/m/3", "pyfunc": mlflow.pyfunc.load_model("models:/m/3"), "callable": NEW.predict_proba}[
        candidate
    ]
    result, run_id = evaluate(model, TABLE, config={"champion": "models:/m@champion", "baseline": "models:/m/2"})
    assert result.metrics == pytest.approx(EXPECTED)
    assert [point.value for point in store.get_metric_history(run_id, "churn")] == [EXPECTED["churn"]]
    assert {"churn_report.html", "flipped_rows.json", "by_class.json"} <= {
        file.path for file in store.list_artifacts(run_id)
    }


def test_stored_predictions_flipped_rows_and_the_dataset_helper(store, tmp_path):
    config = {"champion_column": "old", "baseline_column": "plain"}
    result, run_id = evaluate(data=STORED, predictions="new", config=config)
    assert result.metrics["churn_ratio"] == EXPECTED["churn_ratio"]
    flips = mlflow.load_table("flipped_rows.json", run_ids=[run_id])
    assert flips.flip.value_counts().to_dict() == {"good": EXPECTED["wins"], "bad": EXPECTED["losses"]}
    np.testing.assert_array_equal(flips.old, STORED.old[flips.row])
    result.save(tmp_path / "saved")
    assert mlflow.models.EvaluationResult.load(tmp_path / "saved").artifacts["churn_report"].content.count("<h1>") == 1

    data = churnflow.evaluation_data(STORED, targets="y", predictions="new")
    quick, run_id = evaluate(data=data, targets=None, config={"churn": config | {"log_rows": False}})
    assert quick.metrics == result.metrics
    assert "flipped_rows.json" not in {file.path for file in store.list_artifacts(run_id)}


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_churn_without_labels_through_the_older_entry_point(store):
    config = {"champion_column": "old"}
    result = mlflow.evaluate(
        data=STORED.drop(columns="y"),
        predictions="new",
        model_type="churn",
        evaluators="churn",
        evaluator_config=config,
    )
    assert result.metrics["churn"] == EXPECTED["churn"]


def test_other_peoples_evaluations_are_unchanged(store):
    others, _ = evaluate(data=STORED, predictions="new", evaluators=None, config={"log_model_explainability": False})
    assert "churn" not in others.metrics
    both, _ = evaluate(
        data=STORED,
        predictions="new",
        evaluators=None,
        config={"log_model_explainability": False, "champion_column": "old"},
    )
    assert (both.metrics["churn"], both.metrics["accuracy_score"]) == (
        EXPECTED["churn"],
        others.metrics["accuracy_score"],
    )


def test_importing_loads_neither_torch_nor_ray():
    code = "import sys, churnflow.evaluator.plugin; churnflow.compare; print({'torch', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_worked_example_by_command(store):
    table, shares = unbalanced_traffic()
    table.to_csv("rows.csv", index=False)
    Path("shares.yaml").write_text("\n".join(f"{name}: {share}" for name, share in shares.items()))
    columns = (
        "--champion-column",
        "old",
        "--candidate-column",
        "new",
        "--strata-column",
        "cell",
        "--shares",
        "shares.yaml",
    )
    run = command("compare", "--data", "rows.csv", "--target", "y", *columns, "--report", "report.html", "--json")
    assert strict_json(run.stdout)["metrics"]["candidate_automation_rate"] == pytest.approx(0.8065, abs=5e-5)
    page = Path("report.html").read_text()
    assert all(text in page for text in ("The raw counts mislead", "77.47%", "12.53%", "80.65%", "0.37%"))


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.attributes = set(), []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.names.add(tag)
        self.attributes += attributes


@pytest.mark.parametrize("classes", [2, 40])
def test_users_text_stays_text_and_the_page_fetches_nothing(classes):
    names = np.array([f'<script>$x_{n}$ | [a](http://b) @all " onload="x' for n in range(classes)])
    random = np.random.default_rng(0)
    labels, scores = random.choice(names, 500), random.dirichlet(np.ones(classes), (2, 500))
    comparison = churnflow.compare(labels, *scores, classes=names, slices={"<iframe>": labels})
    decision = churnflow.Policy().decide(comparison)
    page = render(comparison, Context("<object>", decision, ["<embed>"]))
    found = Tags(page)
    assert not found.names & {"script", "iframe", "object", "embed", "link"}
    assert {name for name, _ in found.attributes} <= {
        "class",
        "style",
        "title",
        "src",
        "alt",
        "lang",
        "charset",
        "name",
        "content",
    }
    for source in (value for name, value in found.attributes if name == "src"):
        assert b"<script" not in base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
    assert not re.search(r"(?<!\\)[<\[]|@all|://b", markdown.summary("<object>", comparison, decision))


@pytest.mark.parametrize(("design", "strata"), [("class", 2), ("cell", 4), ("disagreement", 2)])
def test_a_sample_carries_its_own_weights(design, strata, store):
    random = np.random.default_rng(0)
    labels = random.random(50_000) < 0.05
    old = labels ^ (random.random(50_000) < 0.06)
    log = pd.DataFrame({"y": labels, "old": old, "new": old ^ (random.random(50_000) < 0.05), "note": "=1+1"})
    columns = {"champion_column": "old", "candidate_column": "new"}
    drawn = churnflow.sample(log, design, 2000, "drawn.csv", target="y", **columns)
    assert (len(drawn.table), len(drawn["strata"])) == (2000, strata)
    assert set(pd.read_csv("drawn.csv").note) == {"'=1+1"}

    arguments = (
        "--data",
        "drawn.csv",
        "--target",
        "y",
        "--champion-column",
        "old",
        "--candidate-column",
        "new",
        "--json",
    )
    found, truth = (
        strict_json(command("compare", *arguments).stdout)["metrics"],
        churnflow.compare(log.y, log.old, log.new).metrics,
    )
    assert found["accuracy_change_lower"] < truth["accuracy_change"] < found["accuracy_change_upper"] < 0
    assert found["champion_accuracy"] == pytest.approx(truth["champion_accuracy"], abs=0.03)
    with pytest.raises(churnflow.InputError, match="may hold labels"):
        churnflow.sample(log, design, 2000, "drawn.csv", target="y", **columns)


def test_a_sample_that_lost_a_stratum_is_refused(store):
    drawn = churnflow.sample(STORED, "disagreement", 50, champion_column="old", candidate_column="new").table
    with pytest.raises(churnflow.InputError, match="Keep some rows of every stratum"):
        evaluate(data=drawn[drawn.old != drawn.new], predictions="new", config={"champion_column": "old"})
