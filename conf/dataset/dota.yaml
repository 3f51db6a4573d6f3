format: dota
root: ???
train: null
val: null
test: null
