# Trains a model like the shipped one from nothing, on a large GPU. docs/model.md lists the data.
#   uavpipe train DATA.yaml --config configs/default-model.yaml --out DIR
model: yolov5s-spd-ca-nwd
from_scratch: true
epochs: 200
batch: 128
learning_rate: 0.002
mixup: 0.05
