format: label_studio
root: ???
train: null
val: null
test: null
