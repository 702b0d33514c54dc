# Teaches a narrow network another model's answers, as was done for `fast`. docs/model.md lists the data.
#   uavpipe train DATA.yaml --config configs/fast-model.yaml --out DIR
format_version: 1
model: yolov5n-spd-nwd
teacher: yolov5s-spd-ca-nwd
epochs: 70
learning_rate: 0.006
mixup: 0
