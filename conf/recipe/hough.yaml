# @package stages
words: {_target_: hogdet.learning.recipes.LearnWords}
votes: {_target_: hogdet.learning.recipes.LearnVotes}
calibrate: {_target_: hogdet.learning.recipes.Calibrate}
verify: null
context: null
