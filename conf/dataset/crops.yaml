format: crops
root: ???
train: null
val: null
test: null
label: null
