# @package stages
method: {_target_: hogdet.learning.recipes.BoostFeatures}
