format: voc
root: ???
train: null
val: null
test: null
