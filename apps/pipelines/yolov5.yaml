# YOLOv5, with the settings of its detect.py.
#   foveal run yolov5.yaml model=yolov5s.onnx input=FOLDER output=FOLDER
# For classes of your own, add: classes=3 names=FILE ids=class
version: 1
vars:
  model: yolov5s.onnx
  input: photos
  output: detections
  size: 640
  classes: 80
  names: ${pipeline_dir}/coco.names
  ids: coco
  image_id: stem
  score: 0.25
  iou: 0.45
batch_size: 8
steps:
  - op: read_images
    path: ${input}
    dtype: u8
    out: photo
  - op: letterbox
    size: ${size}
  - op: to_tensor
  - op: onnx
    model: ${model}
  - op: yolo_decode
    format: v5
    class_num: ${classes}
  - op: nms
    score_threshold: ${score}
    iou_threshold: ${iou}
    multi_label: false
    max_detections: 1000
  - op: restore_boxes
    clip: true
    out: found
  - op: write_detections
    path: ${output}/detections.json
    format: coco
    category_ids: ${ids}
    class_names: ${names}
    image_id: ${image_id}
  - op: draw_boxes
    in: [photo, found]
    class_names: ${names}
  - op: write_images
    path: ${output}/drawn
