"""The public tables, and champions for them, for the benchmarks of methods."""

import os
from pathlib import Path

import lightgbm
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from churnflow.data.dataset import load

TABLES = {
    "News": ("online_news.parquet", "popular"),
    "Adult": ("adult.parquet", "income"),
    "Letter": ("letter.parquet", "lettr"),
    "Electricity": ("electricity.parquet", "class"),
    "Bank": ("bank-full.csv.gz", "y"),
    "MAGIC": ("magic.parquet", "class"),
    "Credit": ("credit.parquet", "default"),
    "Rain": ("rain.parquet", "rain"),
    "Mammography": ("mammography.parquet", "class"),
}


def read(name):
    """With its labels in the column `target`."""
    file, target = TABLES[name]
    frame = load(Path(os.environ["CHURNFLOW_DATA"], file)).table.drop(columns="duration", errors="ignore")
    return frame.rename(columns={target: "target"})


def features_and_labels(name, shuffle=None):
    """In the file's order, or shuffled with that seed."""
    frame = read(name) if shuffle is None else read(name).sample(frac=1, random_state=shuffle, ignore_index=True)
    return with_categories(frame.drop(columns="target")), frame.target.astype(str)


def with_categories(features):
    return features.astype({name: "category" for name in features if features[name].dtype.kind == "O"})


def booster(seed):
    """LightGBM's defaults. The floor on a leaf's weight keeps them from diverging on Letter's 26 classes."""
    return lightgbm.LGBMClassifier(random_state=seed, verbose=-1, n_jobs=1, min_child_weight=0.1)


def network(seed):
    """A scikit-learn pipeline, as a team would write one."""
    categories = (
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        make_column_selector(dtype_include="category"),
    )
    columns = make_column_transformer(categories, remainder=StandardScaler())
    settings = {"batch_size": 256, "learning_rate_init": 0.005, "early_stopping": True, "n_iter_no_change": 5}
    return make_pipeline(columns, MLPClassifier((64, 32), random_state=seed, **settings))


RECIPES = {"LightGBM": booster, "MLP": network}
