# Turns a folder of photos, each of its own size, into normalised float arrays of half that size.
# `make demo` runs it. For your own photos: foveal run apps/pipelines/demo.yaml input=FOLDER output=FOLDER
version: 1
vars:
  input: ${pipeline_dir}/../../.deps/photos
  output: build/demo
steps:
  - op: read_images  # u8, HWC
    path: ${input}
  - op: flip  # left to right
    axes: [W]
  - op: to_tensor  # f32 from 0 to 1, CHW
  - op: normalize  # ImageNet's statistics
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
  - op: avg_pool  # the mean of each 2 x 2 block
    kernel: 2
  - op: write_npy
    path: ${output}
