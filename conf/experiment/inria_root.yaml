# @package _global_
defaults:
  - override /dataset: inria

components: 1
symmetry: folded
parts: 0
window_area: 3500
max_scale: 1

stages:
  choose_C: null
  calibrate:
    images: 150
