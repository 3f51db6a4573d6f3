# @package stages
rescore: {_target_: hogdet.learning.recipes.ComponentwiseRescore, kind: likelihood}
