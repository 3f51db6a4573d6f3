# @package _global_
defaults:
  - override /recipe: default
model: haar_svm
features: haar
parts: 0
stages:
  regress: null  # it would look at HOG features
