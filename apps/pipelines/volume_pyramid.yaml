# Writes each volume at a half, a quarter and an eighth of its resolution. Every level overlays the source.
#   foveal run apps/pipelines/volume_pyramid.yaml input=volumes output=pyramid
version: 1
vars:
  input: volumes
  output: pyramid
steps:
  - op: read_volumes
    path: ${input}
  - &halve
    op: avg_pool  # the mean of each 2 x 2 x 2 block, as f32
    kernel: 2
    ceil_mode: true  # keeps the last slice of an odd length
  - op: write_volumes
    path: ${output}/1
  - *halve
  - op: write_volumes
    path: ${output}/2
  - *halve
  - op: write_volumes
    path: ${output}/3
