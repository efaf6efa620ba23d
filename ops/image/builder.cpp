#include "ops/image/builder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "core/error.hpp"
#include "ops/volume/track.hpp"

namespace foveal {
namespace {

constexpr Index most_channels = Index{1} << 24;

Axis whole_axis(Index length, Index stride) {
  Axis axis;
  axis.length = static_cast<int>(std::min(length, longest_side));
  axis.frames.spans[0] = {0, axis.length};
  axis.source_frames = axis.frames;
  axis.filter = Filter(axis.length);
  axis.from_stride = stride;
  return axis;
}

// Moves every position to position * direction + shift, counting pixel edges, on an axis that is then
// `length` long.
void move_axis(Axis& axis, int direction, Index shift, Index length) {
  for (int k = 0; k < std::max(axis.frames.pads, 1); ++k) {
    const auto moved = [&](int edge) {
      return static_cast<int>(std::clamp<Index>(Index{edge} * direction + shift, 0, length));
    };
    const Frames::Span span = axis.frames.spans[k];
    axis.frames.spans[k] = direction > 0 ? Frames::Span{moved(span.begin), moved(span.end)}
                                         : Frames::Span{moved(span.end), moved(span.begin)};
  }
  // Without content the origin means nothing, and could grow without bound.
  const bool has_content = axis.frames.content().length() > 0;
  axis.origin =
      has_content ? static_cast<int>(axis.origin + axis.direction * (direction > 0 ? -shift : shift - 1)) : 0;
  axis.direction *= direction;
  axis.length = static_cast<int>(length);
}

bool is_padded(const Axis& axis) { return axis.frames.content().length() < axis.length; }

std::string to_text(Extent extent, std::string_view between) {
  const std::string in_slice = fmt::format("{}{}{}", extent.y, between, extent.x);
  return extent.z ? fmt::format("{}{}{}", *extent.z, between, in_slice) : in_slice;
}

void require_sides(Extent size) {
  if (std::max({size.z.value_or(0), size.y, size.x}) > longest_side) {
    throw UsageError("{} of {} is too large; a side has at most {} pixels", size.z ? "a volume" : "an image",
                     to_text(size, "x"), longest_side);
  }
}

// One axis of a loop nest. Strides are in elements.
struct Loop {
  Index length = 1;
  Index from_stride = 0;
  Index to_stride = 0;
};

// Drops the loops of length 1, and merges those that are contiguous on both sides. The innermost comes first.
std::array<Loop, 4> merged(std::array<Loop, 4> loops) {
  std::sort(loops.begin(), loops.end(),
            [](const Loop& a, const Loop& b) { return a.to_stride < b.to_stride; });
  std::array<Loop, 4> result{};
  Loop* last = nullptr;
  for (const Loop& loop : loops) {
    if (loop.length == 1) continue;
    if (last != nullptr && loop.from_stride == last->from_stride * last->length &&
        loop.to_stride == last->to_stride * last->length) {
      last->length *= loop.length;
    } else {
      last = last == nullptr ? result.data() : last + 1;
      *last = loop;
    }
  }
  return result;
}

// Adds `job` once for each step of `outer`, with `images` as its loop over images.
void add_loops(ImageJob job, Loop images, Loop outer, int to_bytes, PooledVector<ImageJob>& jobs) {
  job.images = images.length;
  job.from_image_stride = images.from_stride;
  job.to_image_stride = images.to_stride;
  for (Index i = 0; i < outer.length; ++i) {
    jobs.push_back(job);
    job.from_offset += outer.from_stride;
    job.to = static_cast<std::byte*>(job.to) + outer.to_stride * to_bytes;
  }
}

// Where the slices from `first` on stop lying in the same pads, before the resampling and after it.
int end_of_alike(const Axis& z, int first) {
  Index end = z.length;
  const auto stop_at = [&](Index edge) { end = edge > first ? std::min(end, edge) : end; };
  for (int k = 0; k < z.frames.pads; ++k) {
    for (const Index edge : {z.frames.spans[k].begin, z.frames.spans[k].end}) stop_at(edge);
  }
  for (int k = 0; k < z.source_frames.pads; ++k) {
    for (const Index edge : {z.source_frames.spans[k].begin, z.source_frames.spans[k].end})
      stop_at(z.direction > 0 ? edge - z.origin : z.origin - edge + 1);
  }
  return static_cast<int>(end);
}

// Slices that are not blended with each other are images. Those in a pad along D have no content.
void add_slices(const VolumeJob& volume, Loop images, int to_bytes, PooledVector<ImageJob>& jobs) {
  const Axis& z = volume.z;
  for (int first = 0, end = 0; first < z.length; first = end) {
    end = end_of_alike(z, first);
    ImageJob job = volume.slices;
    job.to = static_cast<std::byte*>(job.to) + first * z.to_stride * to_bytes;
    Loop slices{end - first, z.from_stride * z.direction, z.to_stride};
    if (const int layer = z.frames.layer(first); layer == 0) {
      job.from_offset += z.resampled(first) * z.from_stride;
      job.y.source_frames = in_slice(job.y.source_frames, z.source_frames.layer(z.resampled(first)));
      if (!is_padded(job.y) && !is_padded(job.x)) job.y.frames.pads = job.x.frames.pads = 0;
    } else {
      // A kernel that reads before it looks at the border finds one row of the content, if there is any.
      job.from_offset += z.resampled(z.frames.content().begin) * z.from_stride +
                         job.y.resampled(job.y.frames.content().begin) * job.y.from_stride;
      slices.from_stride = job.y.from_stride = 0;
      job.y.frames = in_slice(job.y.frames, layer);
      if (!volume.has_content()) job.x.frames = in_slice(job.x.frames, layer);
    }
    const auto loops = merged({slices, images, Loop{}, Loop{}});
    add_loops(job, loops[0], loops[1], to_bytes, jobs);
  }
}

// A view is only a loop nest, so its rows are made as long as a job's may be.
void add_view(const ImageJob& job, const std::array<Loop, 4>& loops, Index channels, int to_bytes,
              PooledVector<ImageJob>& jobs) {
  const Loop columns =
      loops[0].length == 1 ? Loop{1, 1, job.to_channel_stride == 1 ? channels : 1} : loops[0];
  const Index most_columns = std::max<Index>(longest_side / 2 / channels / 64 * 64, 1);
  for (Index row = 0; row < loops[1].length; row += longest_side) {
    for (Index column = 0; column < columns.length; column += most_columns) {
      ImageJob part = job;
      part.y = whole_axis(loops[1].length - row, loops[1].from_stride);
      part.y.to_stride = loops[1].to_stride;
      part.x = whole_axis(std::min(most_columns, columns.length - column), columns.from_stride);
      part.x.to_stride = columns.to_stride;
      part.from_offset += row * part.y.from_stride + column * part.x.from_stride;
      part.to =
          static_cast<std::byte*>(job.to) + (row * part.y.to_stride + column * part.x.to_stride) * to_bytes;
      add_loops(part, loops[2], loops[3], to_bytes, jobs);
    }
  }
}

}  // namespace

void require_channel_count(const Tensor& tensor) {
  if (tensor.extent('C') > most_channels)
    throw UsageError("{} has more than {} channels", to_string(tensor), most_channels);
}

void note_changed_values(const Tensor& tensor, Geometry& geometry) {
  if (geometry.box_format) geometry.lost = "a step shifted, scaled or saturated them";
  if (tensor.shape == Dims{2}) geometry.lost = "a step shifted, scaled or saturated the image's size";
}

ImageBuilder::ImageBuilder(const Sample& input)
    : input_(input),
      now_{.dtype = input.tensor.dtype,
           .shape = input.tensor.shape,
           .strides = {},
           .layout = input.tensor.layout,
           .owner = {}},
      geometry_(input.geometry) {
  require_channel_count(now_);
}

ImageBuilder::ImageBuilder(const Sample& input, ValuePlan* values, std::optional<Index> image)
    : ImageBuilder(input) {
  values_ = values;
  follows_pixels_ = true;
  image_ = image;
  for (const char letter : {'D', 'H', 'W'})
    axis(letter) = whole_axis(input.tensor.extent(letter), input.tensor.stride(letter));
  image_stride_ = input.tensor.stride('N');
  lane_stride_ = input.tensor.stride('C');
}

Extent ImageBuilder::size(bool with_depth) const {
  if (!now_.layout.has('H') || !now_.layout.has('W')) {
    throw UsageError("it needs a layout with H and W, such as HWC or NCHW, but {} is {}", input_.name(),
                     to_string(now_));
  }
  if (with_depth && !now_.layout.has('D')) {
    throw UsageError(
        "[D, H, W] needs a layout with D, such as DHW or NCDHW, but {} is {}; an image takes [H, W]",
        input_.name(), to_string(now_));
  }
  Extent size{now_.extent('H'), now_.extent('W')};
  if (now_.layout.has('D')) size.z = now_.extent('D');
  require_sides(size);
  if (!with_depth) size.z.reset();
  return size;
}

void ImageBuilder::flip(char letter) {
  const Index extent = now_.extent(letter);
  if (letter != 'N' && letter != 'C') {
    geometry_.add_step(letter, extent, -1, static_cast<double>(extent));
    if (letter != 'D') geometry_.only_resized = false;
    if (follows_pixels_) move_axis(axis(letter), -1, axis(letter).length, axis(letter).length);
    return;
  }
  if (letter == 'C') geometry_.was_read_as_bgr = false;
  if (letter == 'C' && values_ != nullptr) values_->reverse_channels();
  if (letter == 'C' && mixed_) return;
  if (letter == 'N' && image_) image_ = extent - 1 - *image_;
  Index& stride = letter == 'C' ? lane_stride_ : image_stride_;
  offset_ += (extent - 1) * stride;
  stride = -stride;
}

void ImageBuilder::crop(Extent start, Extent size) {
  const Extent whole = this->size(size.z.has_value());
  for (const char letter : size.letters()) {
    if (start[letter] + size[letter] > whole[letter]) {
      throw UsageError("a crop of {} from ({}) does not fit {}, which is {} here", to_text(size, "x"),
                       to_text(start, ", "), input_.name(), to_text(whole, "x"));
    }
    geometry_.add_step(letter, length(letter), 1, static_cast<double>(-start[letter]));
    length(letter) = size[letter];
    if (follows_pixels_) move_axis(axis(letter), 1, -start[letter], size[letter]);
  }
  geometry_.only_resized = false;
}

void ImageBuilder::pad(Extent before, Extent after, std::span<const double> fill) {
  const Extent padded = by_axis(std::plus(), by_axis(std::plus(), before, size(before.z.has_value())), after);
  require_sides(padded);
  require_per_channel("fill", fill);
  for (const double value : fill) add_label(geometry_, now_.dtype, value);
  if (values_ != nullptr) values_->add_pad(fill);
  if (follows_pixels_) {
    for (Axis* own : {&z_, &y_, &x_}) own->frames.spans[own->frames.pads++] = {0, own->length};
  }
  for (const char letter : padded.letters()) {
    geometry_.add_step(letter, length(letter), 1, static_cast<double>(before[letter]));
    length(letter) = padded[letter];
    if (follows_pixels_) move_axis(axis(letter), 1, before[letter], padded[letter]);
  }
  geometry_.only_resized = false;
}

void ImageBuilder::resize(Extent size, Filtering filtering) {
  resamples_depth_ = size.z.has_value();
  this->size(resamples_depth_);
  require_sides(size);
  if (is_label_map(geometry_)) filtering = {Interpolation::nearest, false};
  const bool antialias = filtering.antialias && (filtering.interpolation == Interpolation::linear ||
                                                 filtering.interpolation == Interpolation::cubic);
  if (values_ != nullptr) values_->add_resampling(filtering.interpolation, antialias, resamples_depth_);
  for (const char letter : size.letters()) {
    Index& extent = length(letter);
    if (extent == 0) continue;
    geometry_.add_step(letter, extent, static_cast<double>(size[letter]) / static_cast<double>(extent), 0);
    extent = size[letter];
  }
  if (!follows_pixels_) return;
  offset_ = view_offset();
  if (!has_border()) z_.frames.pads = y_.frames.pads = x_.frames.pads = 0;
  for (const char letter : {'D', 'H', 'W'}) {
    Axis& resampled = axis(letter);
    const int from = std::exchange(resampled.length, static_cast<int>(now_.extent(letter)));
    resampled.source_frames = resampled.frames;
    resampled.from_stride *= resampled.direction;
    resampled.frames = {{{0, resampled.length}}};
    resampled.origin = 0;
    resampled.direction = 1;
    resampled.filter = Filter(filtering.interpolation, antialias, from, resampled.length);
  }
}

void ImageBuilder::transpose(Layout layout) {
  Dims shape;
  for (const char letter : layout.letters()) shape.push_back(now_.extent(letter));
  now_.shape = shape;
  now_.layout = layout;
}

void ImageBuilder::compute(std::span<const double> shift, std::span<const double> scale, DType to) {
  if (values_ != nullptr) values_->add_step(shift, scale, to);
  const auto all_are = [](std::span<const double> list, double value) {
    return std::ranges::count(list, value) == std::ssize(list);
  };
  const bool only_casts = all_are(shift, 0) && all_are(scale, 1);
  if (!only_casts) require_intensities(input_);
  if (to != now_.dtype) require_labels_fit(geometry_, to);
  if (!only_casts || size_of(to) == 1) note_changed_values(now_, geometry_);
  now_.dtype = to;
}

void ImageBuilder::clamp(std::span<const double> low, std::span<const double> high) {
  require_intensities(input_);
  if (values_ != nullptr) values_->add_clamp(low, high);
  note_changed_values(now_, geometry_);
}

void ImageBuilder::require_per_channel(std::string_view name, std::span<const double> list) const {
  const Index channels = now_.extent('C');
  if (list.size() == 1 || std::ssize(list) == channels) return;
  if (now_.layout.empty()) {
    throw UsageError(
        "{} has a value for each channel, so it needs a layout, such as HWC or NCHW, but {} has none", name,
        input_.name());
  }
  throw UsageError("{} has {} values, but {} has {} channel{}", name, list.size(), input_.name(), channels,
                   channels == 1 ? "" : "s");
}

void ImageBuilder::repeat_channel(int channels) {
  if (values_ != nullptr) values_->repeat_channel(channels);
  if (!mixed_) lane_stride_ = 0;
  length('C') = channels;
}

void ImageBuilder::mix_to_gray() {
  require_intensities(input_);
  if (values_ != nullptr) values_->mix_to_gray();
  mixed_ = true;
  length('C') = 1;
}

// A pad may add nothing to a given sample, as center_crop's mostly does. The kernels are then spared it.
bool ImageBuilder::has_border() const { return is_padded(z_) || is_padded(y_) || is_padded(x_); }

bool ImageBuilder::is_view() const {
  return !resamples_depth_ && y_.filter.is_identity() && x_.filter.is_identity() &&
         x_.source_frames.pads == 0 && !has_border();
}

Index ImageBuilder::view_stride(char letter) const {
  switch (letter) {
    case 'N': return image_stride_;
    case 'D': return z_.from_stride * z_.direction;
    case 'C': return lane_stride_;
    case 'H': return y_.from_stride * y_.direction;
    default: return x_.from_stride * x_.direction;
  }
}

void ImageBuilder::add_jobs(const Tensor& output, PooledVector<ImageJob>& jobs,
                            PooledVector<VolumeJob>& volumes) const {
  if (output.size() == 0) return;
  const int to_bytes = size_of(output.dtype);
  const auto loop = [&](char letter) {
    return Loop{output.extent(letter), view_stride(letter), output.stride(letter)};
  };
  Loop images = loop('N');
  ImageJob job;
  job.from = input_.tensor.data;
  job.to = output.as<std::byte>() + image() * images.to_stride * to_bytes;
  job.from_offset = (is_view() ? view_offset() : offset_) + image() * images.from_stride;
  job.from_lane_stride = lane_stride_;
  job.to_channel_stride = output.stride('C');
  if (image_) images.length = 1;

  if (is_view()) {
    const Loop columns = output.layout.empty() ? Loop{output.size(), 1, 1} : loop('W');
    return add_view(job, merged({columns, loop('H'), loop('D'), images}), output.extent('C'), to_bytes, jobs);
  }
  job.y = y_;
  job.y.to_stride = output.stride('H');
  job.x = x_;
  job.x.to_stride = output.stride('W');
  VolumeJob volume{job, z_};
  volume.z.to_stride = output.stride('D');
  if (!resamples_depth_) return add_slices(volume, images, to_bytes, jobs);
  if (!has_border()) volume.z.frames.pads = volume.slices.y.frames.pads = volume.slices.x.frames.pads = 0;
  volume.slices.images = images.length;
  volume.slices.from_image_stride = images.from_stride;
  volume.slices.to_image_stride = images.to_stride;
  volumes.push_back(volume);
}

std::optional<StridedCopy> ImageBuilder::as_copy(const Tensor& output) const {
  if (!is_view() || (image_ && output.layout[0] != 'N') || output.layout.empty() ||
      lane_stride_ != input_.tensor.stride('C') || output.extent('C') != input_.tensor.extent('C'))
    return {};
  Dims strides;
  for (const char letter : output.layout.letters()) strides.push_back(view_stride(letter));
  Dims shape = output.shape;
  if (image_) shape[0] = 1;
  const Index bytes = size_of(output.dtype);
  return StridedCopy{output.as<std::byte>() + image() * output.strides[0] * bytes,
                     input_.tensor.as<std::byte>() + (view_offset() + image() * image_stride_) * bytes, shape,
                     strides};
}

}  // namespace foveal
