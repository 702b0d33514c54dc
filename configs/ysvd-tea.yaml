# The method published as YSVD-Tea: of the backbone only the singular values train, and neck and head start fresh.
# The backbone is the shipped model's. The paper finds its other values by a search, as `uavpipe tune` does.
#   uavpipe train DATA.yaml --config configs/ysvd-tea.yaml --out DIR
format_version: 1
model: ysvd-tea
method: svd
fresh_head: true
epochs: 300
any_colour: false  # a bud is told from a leaf by its colour
