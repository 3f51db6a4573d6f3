# @package _global_
defaults:
  - inria_root
  - override /recipe: nonlatent
