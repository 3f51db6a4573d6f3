# @package _global_
# For comparing features: no HOG screen to help them, and one suppression rule for all.
defaults:
  - inria_root
  - _self_

cascade: false
coco: false

stages:
  calibrate: null
