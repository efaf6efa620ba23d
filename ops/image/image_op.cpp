#include "ops/image/image_op.hpp"

#include <algorithm>

namespace foveal {
namespace {

template <class Real>
bool run_on_gpu(Context& context, const Program<Real>& program, std::span<const ImageJob> jobs) {
  if (run_pointwise_on_gpu(context, program, jobs)) return true;
  if constexpr (std::is_same_v<Real, float>) {
    return run_two_taps_on_gpu(context, program, jobs) || run_two_passes_on_gpu(context, program, jobs);
  } else {
    return false;
  }
}

template <class Real>
bool run_on_gpu(Context& context, const Program<Real>& program, std::span<const VolumeJob> jobs) {
  if constexpr (std::is_same_v<Real, float>) {
    if (run_march_on_gpu(context, program, jobs)) return true;
  }
  return run_three_passes_on_gpu(context, program, jobs);
}

// One of the lists is empty.
template <class Real>
void launch(Context& context, const ValuePlan& values, std::span<const ImageJob> jobs,
            std::span<const VolumeJob> volumes) {
  ValuePlan::Tables<Real> tables;
  const Program<Real> program = values.program(context, tables);
  if (volumes.empty()) {
    if (!(context.is_gpu() ? run_on_gpu(context, program, jobs) : run_image_on_host(context, program, jobs)))
      run_image_by_elements(context, program, jobs);
  } else if (!(context.is_gpu() ? run_on_gpu(context, program, volumes)
                                : run_volumes_on_host(context, program, volumes))) {
    run_volumes_by_elements(context, program, volumes);
  }
}

// Makes one job of all, if they are the same but for evenly spaced addresses, as frames of one size are. A
// lone job needs no table on a GPU, and on the host its images share their weights.
void merge_if_uniform(PooledVector<ImageJob>& jobs, int from_bytes, int to_bytes) {
  if (jobs.size() < 2) return;
  const auto apart = [](const void* a, const void* b) {
    return reinterpret_cast<std::intptr_t>(b) - reinterpret_cast<std::intptr_t>(a);
  };
  ImageJob all = jobs[0];
  all.images = std::ssize(jobs);
  all.from_image_stride = apart(all.from, jobs[1].from) / from_bytes;
  all.to_image_stride = apart(all.to, jobs[1].to) / to_bytes;
  for (Index i = 0; i < all.images; ++i) {
    const ImageJob& job = jobs[i];
    const bool is_next = apart(all.from, job.from) == i * all.from_image_stride * from_bytes &&
                         apart(all.to, job.to) == i * all.to_image_stride * to_bytes;
    if (!is_next || job.images != 1 || job.from_offset != all.from_offset || job.y != all.y ||
        job.x != all.x || job.from_lane_stride != all.from_lane_stride ||
        job.to_channel_stride != all.to_channel_stride)
      return;
  }
  if (all.to_image_stride > 0) jobs = {all};
}

// Splitting or joining a pixel's few channels is the one rearrangement that the image kernel does faster than
// the strided copy.
bool splits_or_joins_pixels(const Tensor& input, const Tensor& output) {
  const auto in_pixels = [](const Tensor& tensor) { return tensor.stride('C') == 1; };
  return in_pixels(input) != in_pixels(output) && input.extent('C') < 16;
}

// The kernels take rows from anywhere, as they do after a crop, but each must be dense.
bool has_dense_rows(const Tensor& tensor) {
  if (tensor.is_dense()) return true;
  const int columns = tensor.layout.find('W');
  if (columns < 0 || tensor.size() == 0) return false;
  Index stride = 1;
  for (int axis = tensor.rank() - 1; axis >= 0; stride *= tensor.shape[axis--]) {
    if (axis >= columns ? tensor.strides[axis] != stride : tensor.strides[axis] == 0) return false;
  }
  return true;
}

}  // namespace

void ImageOp::infer(Inputs inputs, Outputs outputs) const {
  ImageBuilder image(inputs[0]);
  apply(image);
  outputs[0].tensor = Tensor::describe(image.tensor().dtype, image.tensor().shape, image.tensor().layout);
  outputs[0].geometry = image.geometry();
  const Tensor& input = inputs[0].tensor;
  if (input.extent('N') > 1 && traits().is_random) {
    outputs[0].geometry.lost = "a random step treated the images along N differently";
  } else if (input.layout.empty() && traits().moves_values) {
    outputs[0].geometry.lost = "an array without a layout was flipped";
  }
}

void ImageOp::run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const {
  for (std::size_t i = 0; i < inputs[0].size(); ++i) {
    const Tensor& input = inputs[0][i].tensor;
    if (input.data == outputs[0][i].tensor.data ? input.is_dense() : has_dense_rows(input)) continue;
    const Batch dense = dense_in(context, context.memory(), inputs[0]);
    return ImageOp::run(context, {&dense, 1}, outputs);
  }
  const Tensor& first = inputs[0][0].tensor;
  const bool is_random = traits().is_random;
  ValuePlan values(first.dtype, static_cast<int>(first.extent('C')));
  PooledVector<ImageJob> jobs;
  PooledVector<VolumeJob> volumes;
  PooledVector<StridedCopy> copies;
  jobs.reserve(inputs[0].size());
  bool only_copies = !splits_or_joins_pixels(first, outputs[0][0].tensor);
  bool can_repeat = false;  // the last job, for another sample of its size
  for (std::size_t i = 0; i < inputs[0].size(); ++i) {
    const Sample& input = inputs[0][i];
    const Tensor& output = outputs[0][i].tensor;
    if (can_repeat && input.tensor.shape == inputs[0][i - 1].tensor.shape &&
        input.tensor.strides == inputs[0][i - 1].tensor.strides) {
      jobs.push_back(jobs.back());
      ImageJob& job = jobs.back();
      job.from = input.tensor.data;
      job.to = output.data;
      continue;
    }
    const std::size_t earlier_jobs = jobs.size();
    const Index parts = is_random ? std::max<Index>(input.tensor.extent('N'), 1) : 1;
    for (Index part = 0; part < parts; ++part) {
      ImageBuilder image(input, i == 0 && part == 0 ? &values : nullptr,
                         parts > 1 ? std::optional(part) : std::nullopt);
      apply(image);
      image.add_jobs(output, jobs, volumes);
      const auto copy = only_copies && values.only_moves() ? image.as_copy(output) : std::nullopt;
      only_copies = copy.has_value();
      if (copy) copies.push_back(*copy);
    }
    // Volumes of one size may differ in spacing.
    can_repeat = !is_random && !input.geometry.track && !only_copies && jobs.size() == earlier_jobs + 1;
  }

  if (only_copies) return copy_strided(context, image_label, size_of(first.dtype), copies);
  merge_if_uniform(jobs, size_of(first.dtype), size_of(outputs[0][0].tensor.dtype));
  values.needs_doubles() ? launch<double>(context, values, jobs, volumes)
                         : launch<float>(context, values, jobs, volumes);
}

}  // namespace foveal
