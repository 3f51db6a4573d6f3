format: via
root: ???
train: null
val: null
test: null
label_column: null
