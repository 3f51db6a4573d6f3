# @package stages
method: {_target_: hogdet.learning.recipes.L1, loss: logistic}
