format: cvat
root: ???
train: null
val: null
test: null
