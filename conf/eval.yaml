defaults:
  - eval_schema
  - dataset: synthetic
  - job
  - _self_
