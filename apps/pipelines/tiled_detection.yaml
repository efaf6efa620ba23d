# Detection in images too large to show a model whole, with YOLO11, YOLOv8 or YOLOv9. A TIFF is read piece by piece.
#   foveal run tiled_detection.yaml model=yolo11n.onnx input=FOLDER output=detections.jsonl
# Make `overlap` a little more than most objects' size. For classes of your own, add: classes=3 names=FILE
version: 1
vars:
  model: yolo11n.onnx
  input: slides
  output: detections.jsonl
  level: 0
  size: 640
  overlap: 128
  classes: 80
  names: ${pipeline_dir}/coco.names
  score: 0.25
  iou: 0.7
batch_size: 8
steps:
  - op: read_images
    path: ${input}
    level: ${level}
  - op: tile
    size: ${size}
    overlap: ${overlap}
  - op: pad  # only an image smaller than a tile
    multiple_of: ${size}
    fill: 114
  - op: to_tensor
  - op: onnx
    model: ${model}
  - op: yolo_decode
    format: v8
    class_num: ${classes}
  - op: nms
    score_threshold: ${score}
    iou_threshold: ${iou}
    multi_label: false
  - op: merge_tiles
  - op: restore_boxes
    clip: true
  - op: write_detections
    path: ${output}
    format: jsonl
    class_names: ${names}
