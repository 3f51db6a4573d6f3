# @package stages
method: {_target_: hogdet.learning.recipes.Truncate, iterative: true}
