# churnflow itself is not installed: `mlflow run` runs the checkout's code, and rebuilds this environment when
# the list changes. A test holds the list to pyproject.toml's.
name: churnflow
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - mlflow>=3.19,<4
      - ray[data,tune]>=2.61,<2.62
      - torch>=2.14
      - torchvision>=0.29
      - cloudpickle>=3.1.2
      - duckdb>=1.4.2
      - filelock>=3.20
      - fsspec>=2025.10
      - jinja2>=3.1.6
      - joblib>=1.5
      - lightgbm>=4.6
      - matplotlib>=3.10.5
      - numpy>=2.3.2
      - openpyxl>=3.1.5
      - pandas>=2.3.3
      - pillow>=11.3
      - psutil>=7
      - pyarrow>=23
      - pydantic>=2.12
      - pyyaml>=6.0.3
      - requests>=2.32.4
      - rich>=14
      - scikit-learn>=1.9
      - scipy>=1.16.1
      - skops>=0.13
      - sqlalchemy>=2.0.44
      - threadpoolctl>=3.6
      - typer>=0.20
      - xgboost>=3.1.3
      - optuna>=4.6
