format: inria
root: ???
train: null
val: null
test: null
