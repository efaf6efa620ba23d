# A job so small that its time is that of starting and ending the command.
version: 1
vars:
  input: photo.jpg
  output: tensors
steps:
  - op: read_images
    path: ${input}
  - op: resize
    size: [224, 224]
  - op: to_tensor
  - op: write_npy
    path: ${output}
