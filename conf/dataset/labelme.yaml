format: labelme
root: ???
train: null
val: null
test: null
