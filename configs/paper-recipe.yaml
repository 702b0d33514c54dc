# The loss, optimiser and schedule published with yolov5s-spd-ca-nwd. The augmentation is uavpipe's own.
#   uavpipe train DATA.yaml --config configs/paper-recipe.yaml --out DIR
format_version: 1
model: yolov5s-spd-ca-nwd
from_scratch: true
box_loss: nwd
optimizer: sgd
learning_rate: 0.01
final_rate: 0.16
momentum: 0.937
warm_up_bias_rate: 0.02
warm_up_momentum: 0.8
batch: 16
