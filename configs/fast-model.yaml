# Trains a small model for CPUs, taught by the shipped one, on a large GPU. It has not been run to its end.
#   uavpipe train DATA.yaml --config configs/fast-model.yaml --out DIR
model: yolov5n-spd-nwd
teacher: yolov5s-spd-ca-nwd
epochs: 300
batch: 256
learning_rate: 0.005
mixup: 0
