# How the shipped model was trained, on one H100: uavpipe train DATA.yaml --config configs/default-model.yaml --out DIR
# docs/model.md lists the data.
model: yolov5s-spd-ca-nwd
from_scratch: true
minutes: 11
batch: 128
learning_rate: 0.002
trained_on: real photos of apples, pears, cherries and tomatoes, and some rendered trees, but no real Camellia or tea
