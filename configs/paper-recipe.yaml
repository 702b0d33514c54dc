# The optimiser and schedule published with yolov5s-spd-ca-nwd. The augmentation is uavpipe's own.
#   uavpipe train DATA.yaml --config configs/paper-recipe.yaml --out DIR
model: yolov5s-spd-ca-nwd
from_scratch: true
optimizer: sgd
learning_rate: 0.01
final_rate: 0.16
batch: 16
