# @package _global_
defaults:
  - voc2007_roots
  - override /model: two_stage

J: 6
