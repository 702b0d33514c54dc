# North block
trees: north/trees.geojson
harvest: north/harvest.csv
detections: north/truth/labels
fruit-mm: 36
workers: 1
language: zh
out: result
