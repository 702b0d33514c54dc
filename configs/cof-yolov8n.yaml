# The augmentation published with COF-YOLOv8n. Its classes are fruit more than a quarter hidden, and the rest.
#   uavpipe train DATA.yaml --config configs/cof-yolov8n.yaml --out DIR
format_version: 1
model: cof-yolov8n
from_scratch: true
hue: 0.015
saturation: 0.7
brightness: 0.4
flip: 0.5
mosaic: 0.9
mixup: 0.2
any_colour: false
# The paper names no optimiser. These are ultralytics' values for YOLOv8.
optimizer: sgd
learning_rate: 0.01
final_rate: 0.01
