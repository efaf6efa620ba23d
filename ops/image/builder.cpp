#include "ops/image/builder.hpp"

#include <algorithm>
#include <tuple>

#include "core/error.hpp"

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

// A pad may add nothing to a given sample, as center_crop's mostly does. The kernels are then spared it.
bool has_border(const Axis& y, const Axis& x) {
  return y.frames.content().length() < y.length || x.frames.content().length() < x.length;
}

void require_sides(Extent size) {
  if (size.y > longest_side || size.x > longest_side) {
    throw UsageError("an image of {}x{} is too large; a side has at most {} pixels", size.y, size.x,
                     longest_side);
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
void add_loops(ImageJob job, Loop images, Loop outer, int to_bytes, std::vector<ImageJob>& jobs) {
  job.images = images.length;
  job.from_image_stride = images.from_stride;
  job.to_image_stride = images.to_stride;
  for (Index i = 0; i < outer.length; ++i) {
    jobs.push_back(job);
    job.from_offset += outer.from_stride;
    job.to = static_cast<std::byte*>(job.to) + outer.to_stride * to_bytes;
  }
}

// A view is only a loop nest, so its rows are made as long as a job's may be.
void add_view(const ImageJob& job, const std::array<Loop, 4>& loops, Index channels, int to_bytes,
              std::vector<ImageJob>& jobs) {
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

ImageBuilder::ImageBuilder(const Sample& input)
    : input_(input),
      now_{.dtype = input.tensor.dtype,
           .shape = input.tensor.shape,
           .strides = {},
           .layout = input.tensor.layout,
           .owner = {}},
      geometry_(input.geometry) {
  if (now_.extent('C') > most_channels)
    throw UsageError("{} has more than {} channels", to_string(now_), most_channels);
}

ImageBuilder::ImageBuilder(const Sample& input, ValuePlan* values, std::optional<Index> image)
    : ImageBuilder(input) {
  values_ = values;
  follows_pixels_ = true;
  image_ = image;
  y_ = whole_axis(input.tensor.extent('H'), input.tensor.stride('H'));
  x_ = whole_axis(input.tensor.extent('W'), input.tensor.stride('W'));
  image_stride_ = input.tensor.stride('N');
  depth_stride_ = input.tensor.stride('D');
  lane_stride_ = input.tensor.stride('C');
}

Extent ImageBuilder::size() const {
  if (!now_.layout.has('H') || !now_.layout.has('W')) {
    throw UsageError("it needs a layout with H and W, such as HWC or NCHW, but {} is {}", input_.name(),
                     to_string(now_));
  }
  const Extent size{now_.extent('H'), now_.extent('W')};
  require_sides(size);
  return size;
}

void ImageBuilder::flip(char letter) {
  const Index extent = now_.extent(letter);
  if (letter == 'H' || letter == 'W') {
    geometry_.add_step(letter, extent, -1, static_cast<double>(extent));
    geometry_.only_resized = false;
    if (follows_pixels_) move_axis(axis(letter), -1, axis(letter).length, axis(letter).length);
    return;
  }
  if (letter == 'C' && values_ != nullptr) values_->reverse_channels();
  if (letter == 'C' && mixed_) return;
  if (letter == 'N' && image_) image_ = extent - 1 - *image_;
  Index& stride = letter == 'C' ? lane_stride_ : (letter == 'N' ? image_stride_ : depth_stride_);
  offset_ += (extent - 1) * stride;
  stride = -stride;
}

void ImageBuilder::crop(Extent start, Extent size) {
  const Extent whole = this->size();
  if (start.y + size.y > whole.y || start.x + size.x > whole.x) {
    throw UsageError("a crop of {}x{} from ({}, {}) does not fit {}, which is {}x{} here", size.y, size.x,
                     start.y, start.x, input_.name(), whole.y, whole.x);
  }
  for (const auto& [letter, first, count] :
       {std::tuple{'H', start.y, size.y}, std::tuple{'W', start.x, size.x}}) {
    geometry_.add_step(letter, length(letter), 1, static_cast<double>(-first));
    length(letter) = count;
    if (follows_pixels_) move_axis(axis(letter), 1, -first, count);
  }
  geometry_.only_resized = false;
}

void ImageBuilder::pad(Extent before, Extent after, std::span<const double> fill) {
  const Extent whole = size();
  require_sides({before.y + whole.y + after.y, before.x + whole.x + after.x});
  require_per_channel("fill", fill);
  if (values_ != nullptr) values_->add_pad(fill);
  for (const auto& [letter, first, last] :
       {std::tuple{'H', before.y, after.y}, std::tuple{'W', before.x, after.x}}) {
    Index& extent = length(letter);
    geometry_.add_step(letter, extent, 1, static_cast<double>(first));
    extent += first + last;
    if (!follows_pixels_) continue;
    Axis& padded = axis(letter);
    padded.frames.spans[padded.frames.pads++] = {0, padded.length};
    move_axis(padded, 1, first, extent);
  }
  geometry_.only_resized = false;
}

void ImageBuilder::resize(Extent size, Filtering filtering) {
  this->size();
  require_sides(size);
  const bool antialias = filtering.antialias && (filtering.interpolation == Interpolation::linear ||
                                                 filtering.interpolation == Interpolation::cubic);
  if (values_ != nullptr) values_->add_resampling(filtering.interpolation, antialias);
  offset_ = view_offset();
  if (!has_border(y_, x_)) y_.frames.pads = x_.frames.pads = 0;
  for (const auto& [letter, wanted] : {std::pair{'H', size.y}, std::pair{'W', size.x}}) {
    Index& extent = length(letter);
    const auto from = static_cast<int>(extent);
    if (from > 0) {
      geometry_.add_step(letter, from, static_cast<double>(wanted) / from, 0);
      extent = wanted;
    }
    if (!follows_pixels_) continue;
    Axis& resampled = axis(letter);
    resampled.source_frames = resampled.frames;
    resampled.from_stride *= resampled.direction;
    resampled.length = static_cast<int>(extent);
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
  if (!(all_are(shift, 0) && all_are(scale, 1) && size_of(to) > 1)) {
    if (geometry_.box_format) geometry_.lost = "a step shifted, scaled or saturated them";
    if (now_.shape == Dims{2}) geometry_.lost = "a step shifted, scaled or saturated the image's size";
  }
  now_.dtype = to;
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
  if (values_ != nullptr) values_->mix_to_gray();
  mixed_ = true;
  length('C') = 1;
}

bool ImageBuilder::is_view() const {
  return y_.filter.is_identity() && x_.filter.is_identity() && x_.source_frames.pads == 0 &&
         !has_border(y_, x_);
}

Index ImageBuilder::view_stride(char letter) const {
  switch (letter) {
    case 'N': return image_stride_;
    case 'D': return depth_stride_;
    case 'C': return lane_stride_;
    case 'H': return y_.from_stride * y_.direction;
    default: return x_.from_stride * x_.direction;
  }
}

void ImageBuilder::add_jobs(const Tensor& output, std::vector<ImageJob>& jobs) const {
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
  if (!has_border(y_, x_)) job.y.frames.pads = job.x.frames.pads = 0;
  const auto loops = merged({loop('D'), images, Loop{}, Loop{}});
  add_loops(job, loops[0], loops[1], to_bytes, jobs);
}

std::optional<StridedCopy> ImageBuilder::as_copy(const Tensor& output) const {
  if (!is_view() || image_ || output.layout.empty() || lane_stride_ != input_.tensor.stride('C') ||
      output.extent('C') != input_.tensor.extent('C'))
    return {};
  Dims strides;
  for (const char letter : output.layout.letters()) strides.push_back(view_stride(letter));
  return StridedCopy{output.data, input_.tensor.as<std::byte>() + view_offset() * size_of(output.dtype),
                     output.shape, strides};
}

}  // namespace foveal
