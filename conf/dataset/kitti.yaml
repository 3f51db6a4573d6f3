format: kitti
root: ???
train: null
val: null
test: null
