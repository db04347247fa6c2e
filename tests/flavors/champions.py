"""Champions as their owners train, save and call them. Each function fits one on the rows that it is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import xgboost
from mlflow.models import infer_signature
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

NUMBERS, CODES, TEXT = ["a", "b", "net income"], ["a", "b", "shop"], ["a", "b", "net income", "home town"]
CLASSES = np.array(["no", "yes"])


def shoppers(rows, seed):
    """Each shop and each town has an effect of its own, which a model that reads codes as numbers learns badly."""
    random, effects = np.random.default_rng(seed), np.random.default_rng(0).choice([-1.0, 1.0], 60)
    a, b, income = random.normal(size=(3, rows))
    shop, town = random.integers(50, size=rows), random.integers(8, size=rows)
    table = pd.DataFrame({"a": a, "b": b, "net income": income, "shop": shop, "home town": [f"t{n}" for n in town]})
    return table, {"numbers": 2 * a * b + income, "shop": 1.5 * effects[shop], "home town": effects[50 + town]}, random


def labelled(rows, seed, columns):
    table, effects, random = shoppers(rows, seed)
    logit = effects["numbers"] - (0 if "net income" in columns else table["net income"])
    logit += sum(effects[name] for name in columns if name in effects)
    return table[columns].assign(y=CLASSES[1 * (3 * logit + random.logistic(size=rows) > 0)])


def categorical(x):
    return x.astype({"home town": "category"})


def matrix(x):
    return x.to_numpy("float32")


@dataclass(frozen=True)
class Champion:
    """How one owner works.

    Attributes:
        fit: Takes a request and labels, and gives the trained model.
        request: Turns a table into what production sends.
        labels: Turns what production gets back into class names.
        by_index: It is fitted on 0 and 1.
        native: Production calls the native model, and not pyfunc.
        keeps: Gives what a single challenger must have in common with the champion.
    """

    flavor: Any
    fit: Callable
    columns: list = field(default_factory=lambda: NUMBERS)
    request: Callable = lambda x: x
    labels: Callable = np.ravel
    by_index: bool = False
    signed: bool = False
    native: bool = False
    saving: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    keeps: Callable = type

    def trained(self, table):
        return self.fit(self.request(table[self.columns]), 1 * (table.y == "yes") if self.by_index else table.y)

    def saved_with(self, table):
        return self.saving | ({"signature": infer_signature(self.request(table[self.columns]))} if self.signed else {})


def by_number(output):
    return CLASSES[np.ravel(output).astype(int)]


def by_probability(output):
    assert 0 <= np.min(output) <= np.max(output) <= 1
    return by_number(np.ravel(output) > 0.5)


def by_logit(output):
    assert np.min(output) < -1
    return by_number(np.ravel(output) > 0)


def light(**settings):
    return lightgbm.LGBMClassifier(
        **{"n_estimators": 40, "num_leaves": 12, "learning_rate": 0.2, "verbose": -1} | settings
    )


def boosted(**settings):
    return xgboost.XGBClassifier(**{"n_estimators": 40, "max_depth": 4, "enable_categorical": True} | settings)


def log_loss(labels, logits):
    return expit(logits) - labels, expit(logits) * (1 - expit(logits))


def light_booster(**settings):
    settings = {"objective": "binary", "num_leaves": 12, "learning_rate": 0.2, "verbose": -1} | settings
    marked = settings.pop("categorical_feature", "auto")
    return lambda x, y: lightgbm.train(settings, lightgbm.Dataset(x, y, categorical_feature=marked), 40)


def splits_by_category(model):
    return "'decision_type': '=='" in str(getattr(model, "booster_", model).dump_model())


def stopping(model, **keywords):
    return lambda x, y: model().fit(x[::2], y[::2], eval_set=[(x[1::2], y[1::2])], **keywords)


def stopping_booster(x, y):
    rows, others = xgboost.DMatrix(x[::2], y[::2]), xgboost.DMatrix(x[1::2], y[1::2])
    settings = {"objective": "binary:logistic", "max_depth": 4}
    return xgboost.train(settings, rows, 300, evals=[(others, "others")], early_stopping_rounds=20, verbose_eval=False)


def catboost_model(**settings):
    from catboost import CatBoostClassifier

    return CatBoostClassifier(
        iterations=60, depth=4, learning_rate=0.3, verbose=0, allow_writing_files=False, **settings
    )


def forest():
    return RandomForestClassifier(30, min_samples_leaf=2, random_state=0)


def encoded():
    return make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["home town"]), remainder=StandardScaler())


def frozen_then_calibrated(x, y):
    cut = int(0.8 * len(x))
    trained = make_pipeline(encoded(), forest()).fit(x[:cut], y[:cut])
    return CalibratedClassifierCV(FrozenEstimator(trained)).fit(x[cut:], y[cut:])


def resampled(x, y):
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline

    return make_pipeline(encoded(), SMOTE(random_state=0), forest()).fit(x, y)


def coded_pipeline(x, y):
    codes = make_column_transformer((OrdinalEncoder(), ["home town"]), remainder="passthrough")
    return make_pipeline(codes, light(min_data_per_group=5)).fit(x, y, lgbmclassifier__categorical_feature=[0])


def converted(zipmap, by_column=False):
    def fit(x, y):
        from skl2onnx import to_onnx

        if by_column:
            table = pd.DataFrame({name: np.ravel(cells) for name, cells in x.items()})
            model = make_pipeline(make_column_transformer((StandardScaler(), list(x))), forest()).fit(table, y)
            return to_onnx(model, table[:1], options={"zipmap": zipmap})
        return to_onnx(forest().fit(x, y), x[:1], options={"zipmap": zipmap})

    return fit


def python_model(kind):
    def fit(x, y):
        class Wrapper(mlflow.pyfunc.PythonModel):
            model = forest().fit(x, y)

            def predict(self, context, model_input, params=None):
                labels, score = self.model.predict(model_input), self.model.predict_proba(model_input)[:, 1]
                if kind == "labels":
                    return labels
                reason = np.where(np.abs(score - 0.5) > 0.2, "clear", "borderline")
                return pd.DataFrame({"reason": reason, "decision": labels, "score": score, "trees": 30})

            def predict_proba(self, model_input):
                return self.model.predict_proba(model_input)

        return Wrapper()

    return fit


def network(threshold=None):
    def fit(x, y):
        import torch

        class Flagging(torch.nn.Module):
            def forward(self, logits):
                return (logits.softmax(dim=1)[:, 1] >= threshold).long()

        torch.manual_seed(0)
        module = torch.nn.Sequential(torch.nn.Linear(3, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2))
        optimiser = torch.optim.Adam(module.parameters(), 0.03)
        for _ in range(300):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(module(torch.tensor(x)), torch.tensor(y.to_numpy())).backward()
            optimiser.step()
        return module if threshold is None else torch.nn.Sequential(module, Flagging())

    return fit


def keras_network(x, y):
    import keras

    keras.utils.set_random_seed(0)
    (scaling := keras.layers.Normalization()).adapt(x)
    model = keras.Sequential(
        [keras.Input((3,)), scaling, keras.layers.Dense(32, "relu"), keras.layers.Dense(1, "sigmoid")]
    )
    model.compile(keras.optimizers.Adam(0.03), "binary_crossentropy", steps_per_execution=16)
    model.fit(x, y, batch_size=64, epochs=12, verbose=0)
    return model


PICKLED, SKOPS = {"serialization_format": "cloudpickle"}, {"serialization_format": "skops"}
NAMED = {"classes": "no,yes"}
NUMBERED = {"by_index": True, "labels": by_number, "options": NAMED}
SCORED = NUMBERED | {"labels": by_probability}
TOWNS = {"columns": TEXT, "request": categorical}
FROM_ONNX = {"options": {"pyfunc_only": True}, "request": matrix}
EXAMPLE = {"input_example": np.zeros((4, 3), "float32")}

CHAMPIONS = {
    "lightgbm, categories and a signature": Champion(
        mlflow.lightgbm,
        lambda x, y: light().fit(x, y),
        **TOWNS,
        signed=True,
        native=True,
        saving=SKOPS,
        keeps=splits_by_category,
    ),
    "lightgbm, integer codes": Champion(
        mlflow.lightgbm,
        lambda x, y: light(min_data_per_group=5).fit(x, y, categorical_feature=["shop"]),
        CODES,
        saving=PICKLED,
        keeps=splits_by_category,
    ),
    "lightgbm, custom objective": Champion(
        mlflow.lightgbm,
        lambda x, y: light(objective=log_loss).fit(x, y),
        labels=by_logit,
        saving=PICKLED,
        keeps=lambda model: model.objective.__name__,
    ),
    "lightgbm, early stopping": Champion(
        mlflow.lightgbm,
        stopping(lambda: light(n_estimators=300, early_stopping_rounds=20, min_child_samples=5)),
        signed=True,
    ),
    "lightgbm booster, spaces in names": Champion(mlflow.lightgbm, light_booster(), **TOWNS, **SCORED),
    "lightgbm booster, integer codes": Champion(
        mlflow.lightgbm,
        light_booster(categorical_feature=["shop"], min_data_per_group=5),
        CODES,
        **SCORED,
        keeps=splits_by_category,
    ),
    "lightgbm booster, custom objective": Champion(
        mlflow.lightgbm,
        light_booster(objective=lambda logits, rows: log_loss(rows.get_label(), logits)),
        **NUMBERED | {"labels": by_logit},
    ),
    "lightgbm booster, constraints": Champion(
        mlflow.lightgbm,
        light_booster(monotone_constraints=[0, 0, 1], max_bin=63),
        request=matrix,
        **SCORED,
        keeps=lambda model: [model.params[name] for name in ("monotone_constraints", "max_bin", "num_leaves")],
    ),
    "lightgbm in a pipeline": Champion(
        mlflow.sklearn, coded_pipeline, TEXT, saving=PICKLED, keeps=lambda model: splits_by_category(model[-1])
    ),
    "lightgbm in a search": Champion(
        mlflow.sklearn,
        lambda x, y: GridSearchCV(light(), {"max_depth": [1, 5]}, cv=2).fit(x, y),
        **TOWNS,
        signed=True,
        native=True,
        saving=PICKLED,
        keeps=lambda model: getattr(model, "best_estimator_", model).max_depth,
    ),
    "xgboost, categories": Champion(
        mlflow.xgboost, lambda x, y: boosted().fit(x, y), **TOWNS, **NUMBERED, saving={"model_format": "json"}
    ),
    "xgboost, categories and a signature": Champion(
        mlflow.xgboost, lambda x, y: boosted().fit(x, y), **TOWNS, **NUMBERED, signed=True, native=True
    ),
    "xgboost, early stopping": Champion(
        mlflow.xgboost, stopping(lambda: boosted(n_estimators=300, early_stopping_rounds=20), verbose=False), **NUMBERED
    ),
    "xgboost, early stopping by callback": Champion(
        mlflow.sklearn,
        stopping(
            lambda: boosted(n_estimators=300, subsample=0.9, callbacks=[xgboost.callback.EarlyStopping(20)]),
            verbose=False,
        ),
        **NUMBERED,
        saving=PICKLED,
        keeps=lambda model: model.subsample,
    ),
    "xgboost booster, early stopping": Champion(mlflow.xgboost, stopping_booster, **SCORED),
    "xgboost booster, logits": Champion(
        mlflow.xgboost,
        lambda x, y: xgboost.train({"objective": "binary:logitraw", "max_depth": 4}, xgboost.DMatrix(x, y), 40),
        **NUMBERED | {"labels": by_logit},
    ),
    "xgboost forest": Champion(
        mlflow.xgboost,
        lambda x, y: xgboost.XGBRFClassifier(n_estimators=25, max_depth=7).fit(x, y),
        **NUMBERED,
        keeps=lambda model: (type(model), len(model.get_booster().get_dump())),
    ),
    "catboost": Champion(
        mlflow.catboost,
        lambda x, y: catboost_model().fit(x, y, cat_features=["shop", "home town"]),
        [*TEXT, "shop"],
        signed=True,
        keeps=lambda model: model.get_cat_feature_indices(),
    ),
    "catboost, early stopping": Champion(
        mlflow.catboost,
        stopping(
            lambda: catboost_model().set_params(iterations=300), early_stopping_rounds=15, cat_features=["home town"]
        ),
        TEXT,
    ),
    "catboost in a pipeline": Champion(
        mlflow.sklearn,
        lambda x, y: make_pipeline(catboost_model(cat_features=["home town"], auto_class_weights="Balanced")).fit(x, y),
        TEXT,
        saving=PICKLED,
        keeps=lambda model: model[-1].get_cat_feature_indices(),
    ),
    "frozen, then calibrated": Champion(
        mlflow.sklearn,
        frozen_then_calibrated,
        TEXT,
        saving=PICKLED,
        keeps=lambda model: (type(model), type(model.estimator)),
        # The default ensemble: a guard of just two of these forests is two points below the refit on every row.
        options={"config": {"experts": 4, "helpers": True}},
    ),
    "calibrated by folds": Champion(
        mlflow.sklearn,
        lambda x, y: CalibratedClassifierCV(light(min_data_per_group=5), cv=3).fit(x, y, categorical_feature=[2]),
        CODES,
        saving=PICKLED,
        keeps=lambda model: splits_by_category(model.calibrated_classifiers_[0].estimator),
    ),
    "imbalanced-learn": Champion(
        mlflow.sklearn, resampled, TEXT, saving=PICKLED, keeps=lambda model: [type(step) for step in model]
    ),
    "unnamed columns": Champion(
        mlflow.sklearn,
        lambda x, y: forest().fit(x, y),
        request=matrix,
        saving=PICKLED,
        keeps=lambda model: hasattr(model, "feature_names_in_"),
    ),
    "numbered columns": Champion(
        mlflow.sklearn,
        lambda x, y: forest().fit(x, y),
        request=lambda x: x.set_axis(range(3), axis=1),
        signed=True,
        saving=PICKLED,
    ),
    "skops, with metadata": Champion(
        mlflow.sklearn,
        lambda x, y: make_pipeline(encoded(), HistGradientBoostingClassifier(max_iter=40)).fit(x, y),
        TEXT,
        signed=True,
        saving=SKOPS | {"metadata": {"owner": "risk"}},
    ),
    "onnx with zipmap": Champion(
        mlflow.onnx, converted(True), labels=lambda output: output["output_label"], **FROM_ONNX
    ),
    "onnx without zipmap": Champion(
        mlflow.onnx, converted(False), labels=lambda output: output["label"], signed=True, **FROM_ONNX
    ),
    "onnx, an input for each column": Champion(
        mlflow.onnx,
        converted(False, by_column=True),
        ["a", "b"],
        labels=lambda output: output["label"],
        **FROM_ONNX | {"request": lambda x: {name: matrix(x[[name]]) for name in x}},
    ),
    "python model, predict_proba": Champion(mlflow.pyfunc, python_model("labels")),
    "python model, further columns": Champion(
        mlflow.pyfunc, python_model("table"), labels=lambda output: output.decision
    ),
    "pytorch": Champion(
        mlflow.pytorch,
        network(),
        request=matrix,
        **NUMBERED | {"labels": lambda output: CLASSES[output.argmax(axis=1)]},
        saving=EXAMPLE,
        keeps=lambda model: None,
    ),
    "pytorch, flagging at 0.2": Champion(
        mlflow.pytorch, network(0.2), request=matrix, **NUMBERED, saving=EXAMPLE, keeps=lambda model: None
    ),
    "keras": Champion(
        mlflow.keras,
        keras_network,
        request=matrix,
        signed=True,
        **SCORED | {"options": NAMED | {"config": {"student": {"learning_rate": 0.02, "epochs": 12}}}},
        keeps=lambda model: model.layers[0].mean.numpy().tolist(),
    ),
}
