# YOLOv10, or another export that ends in rows of corners, score and class, as Ultralytics' predictor runs it.
#   foveal run yolov10.yaml model=yolov10n.onnx input=FOLDER output=FOLDER
# For classes of your own, add: names=FILE ids=class
version: 1
vars:
  model: yolov10n.onnx
  input: photos
  output: detections
  size: 640
  names: ${pipeline_dir}/coco.names
  ids: coco
  image_id: stem
  score: 0.25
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
    format: end2end
  - op: nms
    score_threshold: ${score}
    iou_threshold: 1  # removes nothing
    multi_label: false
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
