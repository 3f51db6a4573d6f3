# @package stages
context: {_target_: hogdet.learning.recipes.RescoreInContext}
