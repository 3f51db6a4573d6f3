# @package _global_
defaults:
  - inria_root
  - _self_

features: lqp
