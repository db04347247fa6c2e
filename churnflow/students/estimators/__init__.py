"""Students in the style of scikit-learn: its own estimators and pipelines, LightGBM, XGBoost and CatBoost."""
