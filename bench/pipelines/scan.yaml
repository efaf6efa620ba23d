# A CT scan to a network's input: trilinear resampling, an intensity window, and normalising.
version: 1
vars:
  dtype: f32
  depth: 375
  side: 358
steps:
  - op: resize
    size: ["${depth}", "${side}", "${side}"]
  - op: clamp
    min: -1000
    max: 400
  - op: normalize
    mean: -300
    std: 400
  - op: cast
    dtype: ${dtype}
