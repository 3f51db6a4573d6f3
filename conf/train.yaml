defaults:
  - train_schema
  - dataset: synthetic
  - recipe: default
  - job
  - _self_
  - model: null
  - method: null
  - rescore: null
  - experiment: null

hydra:
  help:
    footer: "== Options under stages.NAME ==\n${stage_options:}"
