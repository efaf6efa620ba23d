# The output of a YOLOv8 or YOLO11 to detections.
version: 1
steps:
  - op: yolo_decode
    format: v8
  - op: nms
