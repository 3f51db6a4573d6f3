defaults:
  - train_schema
  - dataset: synthetic
  - recipe: default
  - _self_
  - model: null
  - method: null
  - rescore: null
  - experiment: null

hydra:
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
