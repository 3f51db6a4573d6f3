format: coco
root: ???
train: null
val: null
test: null
