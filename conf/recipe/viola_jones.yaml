# @package stages
boost: {_target_: hogdet.learning.recipes.BoostCascades}
calibrate: {_target_: hogdet.learning.recipes.Calibrate}
whole_windows: {_target_: hogdet.learning.recipes.WholeWindows}
verify: null
context: null
