# Options for `uavpipe run`. Any flag can be a key. Relative paths start from this file's folder.
#   uavpipe run sample_flights/orchard --config configs/sample.yaml
format_version: 1
trees: ../sample_flights/orchard/trees.geojson
fruit_mm: 36
device: auto
