# @package _global_
defaults:
  - override /recipe: thorough
model: two_stage
features: hog
parts: 0
J: 6.0
stages:
  verify: {_target_: hogdet.learning.recipes.Verify}
