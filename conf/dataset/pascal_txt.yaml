format: pascal_txt
root: ???
train: null
val: null
test: null
