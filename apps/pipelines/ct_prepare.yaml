# Prepares CT scans and their label maps for training: one orientation, window, voxel size and scale for all.
#   foveal run apps/pipelines/ct_prepare.yaml input=imagesTr labels=labelsTr output=prepared
version: 1
vars:
  input: imagesTr
  labels: labelsTr
  output: prepared
  low: -175  # Hounsfield units; a window for soft tissue
  high: 250
  spacing: 1.5  # millimetres; or [D, H, W]
steps:
  - op: read_volumes
    path: ${input}
    labels: ${labels}
    unit: mm  # whichever a file uses
  - op: reorient
    to: RAS
  - op: clamp
    min: ${low}
    max: ${high}
  - op: resize  # trilinear
    spacing: ${spacing}
  - op: standardize  # by each scan's own mean and deviation
  - op: write_volumes
    path: ${output}/images
  - op: labels  # each scan's map, on the grid that the scan now has
  - op: write_volumes
    path: ${output}/labels
