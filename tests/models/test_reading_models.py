"""Real models of each kind, read by name and by what they serve."""

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from mlflow.models import infer_signature
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

from churnflow import InputError
from churnflow.data.dataset import load as load_data
from churnflow.models.hints import ModelHints
from churnflow.models.loading import load
from churnflow.models.model import open_model, operating_threshold
from tests.helpers import numbers, register, reviews

TABLE = numbers(400, classes=3)
X, Y = TABLE[["p", "q", "r"]], TABLE.y
NAMES = np.array(["low", "mid", "high"])


def saved(flavor, model, folder, **options):
    if flavor in (mlflow.sklearn, mlflow.lightgbm):
        options["serialization_format"] = "cloudpickle"
    if flavor is mlflow.pyfunc:
        flavor.save_model(str(folder / "m"), python_model=model, pip_requirements=[], **options)
    else:
        flavor.save_model(model, str(folder / "m"), **{"pip_requirements": [], **options})
    return folder / "m"


def answer(source, table, target="y", **reading):
    data = load_data(table, target)
    model = open_model(load(source, "champion"), data, ModelHints(**reading))
    answers = model.predict(data.features)
    return model, answers, np.array(answers.classes)[answers.labels]


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    ("flavor", "estimator"),
    [
        (mlflow.sklearn, LogisticRegression()),
        (mlflow.lightgbm, lightgbm.LGBMClassifier(n_estimators=5, verbose=-1)),
        (mlflow.xgboost, xgboost.XGBClassifier(n_estimators=5)),
    ],
    ids=["sklearn", "lightgbm", "xgboost"],
)
def test_columns_are_matched_by_name(flavor, estimator, signed, tmp_path):
    estimator.fit(X, Y)
    folder = saved(flavor, estimator, tmp_path, signature=infer_signature(X) if signed else None)
    _, answers, labels = answer(folder, TABLE.iloc[:, ::-1].assign(extra="x").rename(columns={"p": " P"}))
    np.testing.assert_array_equal(labels, estimator.predict(X))
    np.testing.assert_allclose(answers.probabilities, estimator.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("objective", ["lightgbm", "multi:softprob", "multi:softmax"])
def test_boosters_need_their_classes_named_unless_labels_are_numbers(objective, tmp_path):
    if objective == "lightgbm":
        booster = lightgbm.train({"objective": "multiclass", "num_class": 3, "verbose": -1}, lightgbm.Dataset(X, Y), 5)
        folder, expected = saved(mlflow.lightgbm, booster, tmp_path), booster.predict(X).argmax(axis=1)
    else:
        booster = xgboost.train({"objective": objective, "num_class": 3}, xgboost.DMatrix(X, Y), 5)
        folder = saved(mlflow.xgboost, booster, tmp_path)
        expected = booster.predict(xgboost.DMatrix(X), output_margin=True).argmax(axis=1)
    np.testing.assert_array_equal(answer(folder, TABLE)[2], expected)
    _, answers, labels = answer(folder, TABLE.assign(y=NAMES[Y]), classes=list(NAMES))
    np.testing.assert_array_equal(labels, NAMES[expected])
    np.testing.assert_array_equal(answers.probabilities.argmax(axis=1), expected)
    if objective != "multi:softmax":
        with pytest.raises(InputError, match="--classes"):
            answer(folder, TABLE.assign(y=NAMES[Y]))


def test_categories_reach_lightgbm_as_categories(tmp_path):
    table = TABLE.assign(**{"home town": NAMES[Y]})
    features = table.drop(columns="y").astype({"home town": "category"})
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(features, Y)
    np.testing.assert_array_equal(
        answer(saved(mlflow.lightgbm, model, tmp_path), table[100:])[2], model.predict(features[100:])
    )


def test_a_signature_takes_numbers_of_another_type(tmp_path):
    model = LogisticRegression().fit(X.round(), Y)
    folder = saved(mlflow.sklearn, model, tmp_path, signature=infer_signature(X))
    np.testing.assert_array_equal(answer(folder, TABLE.round().astype(int))[2], model.predict(X.round()))


def test_labels_are_what_the_model_serves(tmp_path):
    table = numbers(2000)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.1).fit(table[["p", "q", "r"]], table.y)
    opened, answers, labels = answer(saved(mlflow.sklearn, model, tmp_path), table)
    np.testing.assert_array_equal(labels, answers.probabilities[:, 1] >= 0.1)
    assert operating_threshold(opened, answers) == 0.1
    np.testing.assert_array_equal(answer(tmp_path / "m", table, threshold=0.7)[2], answers.probabilities[:, 1] >= 0.7)


def test_pytorch_logits_and_a_network_left_in_training_mode(tmp_path):
    torch.manual_seed(0)
    network, x = (
        torch.nn.Sequential(torch.nn.Linear(3, 9), torch.nn.Dropout(), torch.nn.Linear(9, 3)),
        X.to_numpy("float32"),
    )
    with pytest.raises(InputError, match="answers differently when asked twice"):
        answer(saved(mlflow.pytorch, network, tmp_path / "dropout", input_example=x[:4]), TABLE)
    _, answers, _ = answer(saved(mlflow.pytorch, network.eval(), tmp_path, input_example=x[:4]), TABLE)
    np.testing.assert_allclose(answers.probabilities, network(torch.tensor(x)).softmax(dim=1).detach(), atol=1e-5)


def test_keras_with_one_sigmoid(tmp_path):
    import keras

    network, table = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, "sigmoid")]), numbers(100)
    x = table[["p", "q", "r"]].to_numpy("float32")
    _, answers, _ = answer(saved(mlflow.keras, network, tmp_path, signature=infer_signature(x)), table)
    np.testing.assert_allclose(answers.probabilities[:, 1], network.predict(x, verbose=0)[:, 0], atol=1e-5)


def test_transformers_text_classification(tmp_path):
    import transformers

    table = reviews(20)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(table.text).split()))]
    tokenizer = transformers.BertTokenizer(vocab={word: number for number, word in enumerate(words)})
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(
        vocab_size=len(words), id2label={0: "good", 1: "bad"}, initializer_range=1.0, **sizes
    )
    torch.manual_seed(0)
    pipeline = transformers.pipeline(
        "text-classification", transformers.BertForSequenceClassification(config).eval(), tokenizer=tokenizer
    )
    _, answers, labels = answer(saved(mlflow.transformers, pipeline, tmp_path), table, "label")
    expected = pipeline(table.text.tolist())
    assert labels.tolist() == [row["label"] for row in expected]
    assert answers.classes == ("good", "bad")
    np.testing.assert_allclose(answers.probabilities.max(axis=1), [row["score"] for row in expected], atol=1e-5)


def score(rows):
    return 1 / (1 + np.exp(-rows.r.to_numpy()))


OUTPUTS = {
    "labels": lambda rows: np.where(rows.r > 0, "yes", "no"),
    "list": lambda rows: ["yes" if value > 0 else "no" for value in rows.r],
    "series": lambda rows: pd.Series(np.where(rows.r > 0, "yes", "no"), name="answer"),
    "named scores": lambda rows: pd.DataFrame({"yes": score(rows), "no": 1 - score(rows)}),
    "label and score": lambda rows: pd.DataFrame({"answer": np.where(rows.r > 0, "yes", "no"), "risk": score(rows)}),
}


@pytest.mark.parametrize("form", OUTPUTS)
def test_any_form_of_output_is_read_and_can_be_written_again(form):
    table = numbers(300).assign(y=lambda rows: np.where(rows.y, "yes", "no"))
    model, answers, labels = answer(OUTPUTS[form], table)
    np.testing.assert_array_equal(labels, OUTPUTS["labels"](table))
    written, expected = model.output_format.write(answers), OUTPUTS[form](table)
    assert type(written) is type(expected)
    pd.testing.assert_frame_equal(pd.DataFrame(written), pd.DataFrame(expected))


def test_an_output_that_could_mean_two_things_is_asked_about():
    with pytest.raises(InputError, match="declare the model's output as 'logits'"):
        answer(lambda rows: rows.r.to_numpy(), numbers(50))
    np.testing.assert_allclose(
        answer(lambda rows: rows.r.to_numpy(), numbers(50), output="logits")[1].soft[:, 1], score(numbers(50))
    )


def test_large_inputs_are_scored_in_batches():
    sizes, table = [], pd.DataFrame(np.zeros((9000, 1000), dtype=np.float32)).assign(y=0, late=np.arange(9000) > 8900)
    labels = answer(lambda rows: sizes.append(len(rows)) or rows.late.to_numpy() * 1, table)[2]
    assert max(sizes) < 5000
    np.testing.assert_array_equal(labels, table.late)


def test_a_model_that_needs_other_library_versions_is_refused_with_them(tmp_path):
    folder = saved(mlflow.sklearn, LogisticRegression().fit(X, Y), tmp_path, pip_requirements=["scikit-learn==0.22"])
    (folder / "model.pkl").write_bytes(b"csklearn.linear_model.logistic\nLogisticRegression\n.")
    with pytest.raises(InputError, match=r"does not load here.*saved with scikit-learn 0\.22"):
        load(folder, "champion")


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_every_kind_of_uri(store):
    model = LogisticRegression().fit(X, Y)
    version = store.get_model_version("m", register("m", mlflow.sklearn, model, "champion"))
    store.transition_model_version_stage("m", "1", "Production")
    for uri in (
        "models:/m@champion",
        "models:/m/1",
        "models:/m/Production",
        f"runs:/{version.run_id}/model",
        version.source,
    ):
        np.testing.assert_array_equal(answer(uri, TABLE)[2], model.predict(X))
    with pytest.raises(InputError, match="cannot be fetched"):
        load("models:/m@nobody", "champion")
