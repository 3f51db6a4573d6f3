format: opencv
root: ???
train: null
val: null
test: null
label: object
