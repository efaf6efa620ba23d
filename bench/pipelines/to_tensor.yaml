# Bytes with channels last to normalised f32 planes.
version: 1
vars:
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
steps:
  - op: to_tensor
  - op: normalize
    mean: ${mean}
    std: ${std}
