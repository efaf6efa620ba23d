# Results to score with pycocotools, with the settings of Ultralytics' validation: nearly every candidate counts.
#   foveal run score_coco.yaml model=yolo11n.onnx input=val2017 output=detections.json
# For YOLOv5, add: format=v5 iou=0.6
version: 1
vars:
  model: yolo11n.onnx
  input: val2017
  output: detections.json
  size: 640
  format: v8
  iou: 0.7
batch_size: 8
steps:
  - op: read_images
    path: ${input}
    dtype: u8
  - op: letterbox
    size: ${size}
  - op: to_tensor
  - op: onnx
    model: ${model}
  - op: yolo_decode
    format: ${format}
    class_num: 80
  - op: nms
    score_threshold: 0.001
    iou_threshold: ${iou}
  - op: restore_boxes
    clip: true
  - op: write_detections
    path: ${output}
    format: coco
    category_ids: coco
