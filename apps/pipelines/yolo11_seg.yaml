# YOLO11-seg or YOLOv8-seg, with the settings of Ultralytics' predictor and its retina_masks.
#   foveal run yolo11_seg.yaml model=yolo11n-seg.onnx input=FOLDER output=FOLDER
# For classes of your own, add: classes=3 names=FILE ids=class
version: 1
vars:
  model: yolo11n-seg.onnx
  input: photos
  output: detections
  size: 640
  classes: 80
  names: ${pipeline_dir}/coco.names
  ids: coco
  image_id: stem
  score: 0.25
  iou: 0.7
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
    out: [predictions, prototypes]
  - op: yolo_decode
    format: v8
    class_num: ${classes}
    mask_count: 32
  - op: nms
    score_threshold: ${score}
    iou_threshold: ${iou}
    multi_label: false
  - op: restore_boxes
    clip: true
    out: found
  - op: instance_masks
    in: [found, predictions, prototypes]
    out: masks
  - op: write_detections
    in: [found, masks]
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
