# From JPEG files to letterboxed tensors in the backend's memory. Nothing is written.
version: 1
vars: {input: photos, size: 640, reduce: false, decoder: auto, gpu_share: 0.85, batch_size: 32}
batch_size: ${batch_size}
steps:
  - {op: read_images, path: "${input}", reduce: "${reduce}", decoder: "${decoder}", gpu_share: "${gpu_share}"}
  - {op: letterbox, size: "${size}"}
  - {op: to_tensor}
