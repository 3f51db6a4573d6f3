format: yolo
root: ???
train: null
val: null
test: null
missing_is_empty: false
