"""scikit-learn, LightGBM and XGBoost students."""
