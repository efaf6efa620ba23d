# YOLOX, with the settings of its ONNX Runtime demo. Tiny and Nano need size=416.
#   foveal run yolox.yaml model=yolox_s.onnx input=FOLDER output=FOLDER
# For classes of your own, add: classes=3 names=FILE ids=class
version: 1
vars:
  model: yolox_s.onnx
  input: photos
  output: detections
  size: 640
  classes: 80
  names: ${pipeline_dir}/coco.names
  ids: coco
  image_id: stem
  score: 0.3
  iou: 0.45
batch_size: 8
steps:
  - op: read_images
    path: ${input}
    dtype: u8
    out: photo
  - op: letterbox
    size: ${size}
    center: false
  - op: color
    to: bgr
  - op: transpose
    layout: CHW
  - op: cast  # from 0 to 255
    dtype: f32
  - op: onnx
    model: ${model}
  - op: yolo_decode
    format: yolox
    class_num: ${classes}
  - op: nms
    score_threshold: ${score}
    iou_threshold: ${iou}
    multi_label: false
    class_agnostic: true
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
