format: synthetic
root: null
train: null
val: null
test: null
num_classes: 1
train_images: 120
test_images: 60
