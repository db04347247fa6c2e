name: churnflow
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      # For the libraries and the plugin's entry point. The code that runs is always the checkout's own.
      - .
