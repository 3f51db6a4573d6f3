format: createml
root: ???
train: null
val: null
test: null
