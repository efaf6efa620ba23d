#include "ops/image/image_plan.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/tuning.hpp"
#include "ops/image/kernel/gpu_simple.hpp"

namespace foveal {
namespace {

// Whether each `period` values of a list have the same bits.
template <class T>
bool repeats_within(const PooledVector<T>& list, std::size_t period) {
  const auto bytes = std::as_bytes(std::span(list));
  for (std::size_t i = 1; i < list.size(); ++i) {
    if (i % period != 0 && std::memcmp(&bytes[i * sizeof(T)], &bytes[(i - 1) * sizeof(T)], sizeof(T)) != 0)
      return false;
  }
  return true;
}

// Job is ImageJob or VolumeJob. The variants are tried from the narrowest to the widest.
template <class Real, class Job>
bool run_on_gpu(Context& context, const Program<Real>& program, const ValuePlan::Tables<Real>& tables,
                std::span<const Job> jobs) {
  constexpr bool in_floats = std::is_same_v<Real, float>;
  if (repeats_within(tables.fills, tables.fills.size()) &&
      run_moves_on_gpu(context, program, jobs, tables.fills.empty() ? 0 : tables.fills[0]))
    return true;
  if constexpr (std::is_same_v<Job, VolumeJob>) {
    if constexpr (in_floats) {
      if (run_march_on_gpu(context, program, jobs)) return true;
    }
    return run_three_passes_on_gpu(context, program, jobs);
  } else if constexpr (in_floats) {
    return run_stream_on_gpu(context, program, jobs, repeats_within(tables.steps, program.channels)) ||
           run_pointwise_on_gpu(context, program, jobs) ||
           (tunable("gather two taps", true) && run_two_taps_on_gpu(context, program, jobs)) ||
           run_two_passes_on_gpu(context, program, jobs);
  } else {
    return run_pointwise_on_gpu(context, program, jobs);
  }
}

// One of the lists is empty.
template <class Real>
void run_program(Context& context, const Program<Real>& program, const ValuePlan::Tables<Real>& tables,
                 std::span<const ImageJob> jobs, std::span<const VolumeJob> volumes) {
  if (volumes.empty()) {
    if (!(context.is_gpu() ? run_on_gpu(context, program, tables, jobs)
                           : run_image_on_host(context, program, jobs)))
      run_image_by_elements(context, program, jobs);
  } else if (!(context.is_gpu() ? run_on_gpu(context, program, tables, volumes)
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

// The place in an array at `now` that `pointer` has in one at `before`.
template <class Void, class Byte>
void move_along(Void*& pointer, Byte* before, Byte* now) {
  pointer = now + (static_cast<Byte*>(pointer) - before);
}

}  // namespace

ImagePlan::ImagePlan(const ImageOp& op, const Batch& inputs, const Batch& outputs)
    : from_(inputs[0].tensor.as<std::byte>()),
      to_(outputs[0].tensor.as<std::byte>()),
      element_bytes_(size_of(inputs[0].tensor.dtype)),
      values_(inputs[0].tensor.dtype, static_cast<int>(inputs[0].tensor.extent('C'))) {
  const Tensor& first = inputs[0].tensor;
  const bool is_random = op.traits().is_random;
  jobs_.reserve(inputs.size());
  bool only_copies = !splits_or_joins_pixels(first, outputs[0].tensor);
  bool can_repeat = false;  // the last job, for another sample of its size
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Sample& input = inputs[i];
    const Tensor& output = outputs[i].tensor;
    if (can_repeat && input.tensor.shape == inputs[i - 1].tensor.shape &&
        input.tensor.strides == inputs[i - 1].tensor.strides) {
      jobs_.push_back(jobs_.back());
      ImageJob& job = jobs_.back();
      job.from = input.tensor.data;
      job.to = output.data;
      continue;
    }
    const std::size_t earlier_jobs = jobs_.size();
    const Index parts = is_random ? std::max<Index>(input.tensor.extent('N'), 1) : 1;
    for (Index part = 0; part < parts; ++part) {
      ImageBuilder image(input, i == 0 && part == 0 ? &values_ : nullptr,
                         parts > 1 ? std::optional(part) : std::nullopt);
      op.apply(image);
      image.add_jobs(output, jobs_, volumes_);
      const auto copy = only_copies && values_.only_moves() ? image.as_copy(output) : std::nullopt;
      only_copies = copy.has_value();
      if (copy) copies_.push_back(*copy);
    }
    // Volumes of one size may differ in spacing.
    can_repeat = !is_random && !input.geometry.track && !only_copies && jobs_.size() == earlier_jobs + 1;
  }

  if (only_copies) return;
  copies_.clear();
  merge_if_uniform(jobs_, element_bytes_, size_of(outputs[0].tensor.dtype));
}

void ImagePlan::launch(Context& context) {
  if (!copies_.empty()) return copy_strided(context, image_label, element_bytes_, copies_);
  values_.needs_doubles() ? launch(context, in_doubles_) : launch(context, in_floats_);
}

template <class Real>
void ImagePlan::launch(Context& context, Compiled<Real>& compiled) {
  if (context.is_gpu()) {  // whose copies of the tables may not last
    ValuePlan::Tables<Real> tables;
    return run_program(context, values_.program(context, tables), tables, jobs_, volumes_);
  }
  if (!compiled.on_host) compiled.on_host = values_.program(context, compiled.tables);
  run_program(context, *compiled.on_host, compiled.tables, jobs_, volumes_);
}

void ImagePlan::run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) {
  const std::byte* const from = std::exchange(from_, inputs[0][0].tensor.as<std::byte>());
  std::byte* const to = std::exchange(to_, outputs[0][0].tensor.as<std::byte>());
  const auto move = [&](auto& job) {
    move_along(job.from, from, from_);
    move_along(job.to, to, to_);
  };
  std::ranges::for_each(jobs_, move);
  std::ranges::for_each(volumes_, move, &VolumeJob::slices);
  std::ranges::for_each(copies_, move);
  launch(context);
}

}  // namespace foveal
