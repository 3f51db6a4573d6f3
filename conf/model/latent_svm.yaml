# @package _global_
defaults:
  - override /recipe: default
model: latent_svm
