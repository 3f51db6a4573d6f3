defaults:
  - eval_schema
  - dataset: synthetic
  - _self_

hydra:
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
