# Trains the default model's design from nothing, on a large GPU. docs/model.md says how the shipped weights were made.
#   python recipes/default_model.py DIR
format_version: 1
model: yolov5s-spd-ca-nwd
from_scratch: true
epochs: 200
batch: 128
learning_rate: 0.002
mixup: 0.05
