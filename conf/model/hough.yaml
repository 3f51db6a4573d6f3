# @package _global_
defaults:
  - override /recipe: hough
model: hough
interval: 5
