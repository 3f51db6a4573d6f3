# @package stages
late_method: {_target_: hogdet.learning.recipes.Truncate}
