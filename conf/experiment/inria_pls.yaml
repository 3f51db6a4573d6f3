# @package _global_
defaults:
  - inria_root
  - override /method: pls
