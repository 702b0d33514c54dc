# The schedule published with YOLOv5s-Tea. Add `--backbone-attention cbam` for the block that it is compared with.
#   uavpipe train DATA.yaml --config configs/yolov5s-tea.yaml --out DIR
#   uavpipe evaluate DATA.yaml --folds 10 --train-config configs/yolov5s-tea.yaml --out DIR
format_version: 1
model: yolov5s-tea
from_scratch: true
tile_px: 416
learning_rate: 0.001
batch: 48
epochs: 300
any_colour: false  # a bud is told from a leaf by its colour
