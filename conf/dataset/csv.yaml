format: csv
root: ???
train: null
val: null
test: null
one_based: false
label_column: null
