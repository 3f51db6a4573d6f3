# @package _global_
defaults:
  - inria_root
  - override /rescore: quadratic
