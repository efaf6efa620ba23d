# One raw head of a YOLOv3 to detections.
version: 1
steps:
  - op: yolo_box
    anchors: [10, 13, 16, 30, 33, 23]
    class_num: 80
    downsample_ratio: 8
  - op: nms
