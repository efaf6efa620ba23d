# Photos to an ImageNet classifier's input.
version: 1
vars:
  dtype: f16
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
steps:
  - op: resize
    shorter_side: 256
    antialias: true
  - op: center_crop
    size: [224, 224]
  - op: to_tensor
  - op: normalize
    mean: ${mean}
    std: ${std}
  - op: cast
    dtype: ${dtype}
