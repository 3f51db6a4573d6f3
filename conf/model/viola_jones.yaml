# @package _global_
defaults:
  - override /recipe: viola_jones
model: viola_jones
measure: iou
overlap: 1.0
