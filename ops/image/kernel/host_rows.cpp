#include "ops/image/kernel/host_rows.hpp"

#include <array>
#include <utility>

#include "backends/simd.hpp"

namespace foveal {
namespace {

template <class Real>
constexpr DType dtype_of = sizeof(Real) == sizeof(float) ? DType::f32 : DType::f64;

template <class Real>
void widen_any(DType dtype, const void* from, Real* to, Index count) {
  with_type_within<Real>(dtype, [&]<class T>(T) { widen_line(static_cast<const T*>(from), to, count); });
}

template <class Real>
void narrow_any(DType dtype, const Real* from, void* to, Index count) {
  with_type_within<Real>(dtype, [&]<class T>(T) { narrow_line(from, static_cast<T*>(to), count); });
}

template <class Real, class T>
HWY_INLINE Vector<Real> load_as(const T* from) {
  const Lanes<Real> lanes;
  if constexpr (std::is_same_v<T, Real>) {
    return simd::LoadU(lanes, from);
  } else {
    return simd::ConvertTo(lanes, simd::PromoteTo(simd::RebindToSigned<Lanes<Real>>(),
                                                  simd::LoadU(simd::Rebind<T, Lanes<Real>>(), from)));
  }
}

// round_to, for a line; `from` may be `to`. `room` takes the values as `dtype`.
template <class Real>
void round_line(DType dtype, const Real* from, Real* to, void* room, Index count) {
  if (is_float(dtype)) {
    narrow_any(dtype, from, room, count);
    return widen_any(dtype, room, to, count);
  }
  const Real low = round_to(dtype, lowest_of<Real>);
  const Real high = round_to(dtype, highest_of<Real>);
  for (Index i = 0; i < count; ++i) to[i] = round_within(from[i], low, high) + 0;
}

enum class Pass : std::uint8_t { one_affine, two_affines, clamp };

// Applies one or two steps in one pass; `from` may be `to`. `operand(k, i)` gives step k / 2's shifts (even
// k) or scales from element i on. With a `writer`, the results go there.
template <Pass Steps, class Real, class T, class Operand>
void step_line(const T* from, Real* to, LineWriter* writer, Index count, const Operand operand) {
  const auto compute = [&](const T* values, Index i) {
    Vector<Real> value = load_as<Real>(values);
    if constexpr (Steps == Pass::clamp) {
      value = simd::IfThenElse(simd::Lt(value, operand(0, i)), operand(0, i), value);
      return simd::IfThenElse(simd::Lt(operand(1, i), value), operand(1, i), value);
    }
    for (int k = 0; k < (Steps == Pass::two_affines ? 4 : 2); k += 2)
      value = ValueStep<Real>::affine(value, operand(k, i), operand(k + 1, i));
    return value;
  };
  if (writer != nullptr) {
    return writer->generate<Real>(count, [&](Index first, Real* line, auto streams) {
      for (Index k = 0; k < LineWriter::line_bytes / Index{sizeof(Real)}; k += lane_count<Real>) {
        const Vector<Real> value = compute(from + first + k, first + k);
        streams ? simd::Stream(value, Lanes<Real>(), line + k) : simd::StoreU(value, Lanes<Real>(), line + k);
      }
    });
  }
  Index i = 0;
#pragma GCC unroll 4
  for (; i + lane_count<Real> <= count; i += lane_count<Real>)
    simd::StoreU(compute(from + i, i), Lanes<Real>(), to + i);
  if (i == count) return;
  T rest[lane_count<Real>]{};
  Real results[lane_count<Real>];
  std::copy(from + i, from + count, rest);
  simd::StoreU(compute(rest, i), Lanes<Real>(), results);
  std::copy_n(results, count - i, to + i);
}

}  // namespace

template <class Real>
bool RowWriter<Real>::takes(const Program<Real>& program, const ImageJob& job) {
  if (program.mixes && program.channels > 1 && !job.writes_planes()) return false;
  return job.writes_planes() || (job.writes_pixels(program.channels) &&
                                 Index{program.channels} * size_of(program.to) <= LineWriter::most_bytes);
}

template <class Real>
RowWriter<Real>::RowWriter(HostScratch& scratch, const Program<Real>& program, const ImageJob& job,
                           RowFormat format, bool past_cache, Index ahead)
    : program_(program),
      job_(job),
      format_(format),
      ahead_(ahead),
      planes_(job.writes_planes() ? program.channels : 1),
      pixel_lanes_(program.channels / planes_),
      ends_in_step_(dtype_of<Real> == DType::f32 && program.to == DType::f32 && !program.mixes &&
                    program.lane_steps > 0 && !program.lane_step(program.lane_steps - 1, 0).rounds()) {
  const Index to_bytes = size_of(program.to);
  const Index pixels = std::min<Index>(512, LineWriter::most_bytes / to_bytes) / pixel_lanes_;
  piece_pixels_ = std::clamp<Index>(pixels >= 16 ? pixels / 16 * 16 : pixels, 1, job.x.length);
  const Index elements = piece_pixels_ * pixel_lanes_;
  if (format.pixel_stride != pixel_lanes_ || (pixel_lanes_ > 1 && format.lane_stride != 1)) {
    shuffle_.emplace(scratch, size_of(format.dtype), pixel_lanes_, format.pixel_stride, format.lane_stride);
  }
  const int writers = std::min(planes_, most_writers);
  writers_ = {scratch.take<LineWriter>(writers), static_cast<std::size_t>(writers)};
  for (LineWriter& writer : writers_) std::construct_at(&writer, job.to, past_cache);
  line_ = scratch.take<Real>(3 * elements);
  gray_ = line_ + elements;
  shuffled_ = reinterpret_cast<std::byte*>(gray_ + elements);

  if (pixel_lanes_ > 1) {
    Real* next = tables_ = scratch.take<Real>(2 * elements * program.lane_steps);
    for (int step = 0; step < program.lane_steps; ++step, next += elements) {
      for (Index pixel = 0; pixel < piece_pixels_; ++pixel) {
        for (int lane = 0; lane < pixel_lanes_; ++lane, ++next) {
          next[0] = program.lane_step(step, lane).shift;
          next[elements] = program.lane_step(step, lane).scale;
        }
      }
    }
  }
  if (job.x.frames.pads > 0) {
    fills_ = scratch.take<std::byte>(elements * to_bytes * job.x.frames.pads * planes_);
    for (int row = 0; row < job.x.frames.pads * planes_; ++row) {
      const Real* pixel = program.fills + Index{row} * pixel_lanes_;
      for (Index i = 0; i < elements; ++i) line_[i] = i < pixel_lanes_ ? pixel[i] : line_[i - pixel_lanes_];
      narrow_any(program.to, line_, fills_ + row * elements * to_bytes, elements);
    }
  }
}

template <class Real>
LineWriter& RowWriter<Real>::writer_at(int plane, std::byte* to) {
  LineWriter& writer = writers_[plane % most_writers];
  writer.seek(to);
  return writer;
}

template <class Real>
void RowWriter<Real>::write(Index image, int y, int begin, int end, const void* content) {
  // Memory is fastest when read one stream at a time, so planes take turns only where they share their
  // source.
  const int together = std::abs(format_.lane_stride) <= 1 ? planes_ : 1;
  for (int plane = 0; plane < planes_; plane += together)
    write_planes(image, y, {begin, end}, {plane, plane + together}, content);
}

template <class Real>
void RowWriter<Real>::write_planes(Index image, int y, Frames::Span columns, Frames::Span planes,
                                   const void* content) {
  const Index to_bytes = size_of(program_.to);
  const Index from_bytes = size_of(format_.dtype);
  const Index pixel_bytes = format_.pixel_stride * from_bytes;
  const Frames& frames = job_.x.frames;
  const int row_layer = job_.y.frames.layer(y);
  auto* row =
      static_cast<std::byte*>(job_.to) + (image * job_.to_image_stride + y * job_.y.to_stride) * to_bytes;
  for (Index x = columns.begin, pixels = 0; x < columns.end; x += pixels) {
    pixels = std::min(piece_pixels_, columns.end - x);
    for (int k = row_layer; k < frames.pads; ++k) {
      for (const int edge : {frames.spans[k].begin, frames.spans[k].end})
        pixels = edge > x ? std::min(pixels, edge - x) : pixels;
    }
    const int layer = std::max(row_layer, frames.layer(static_cast<int>(x)));
    const std::byte* from =
        layer > 0 ? nullptr
                  : static_cast<const std::byte*>(content) + (x - frames.content().begin) * pixel_bytes;
    if (layer == 0 && ahead_ != 0) {
      const Index bytes = pixels * std::abs(pixel_bytes);
      prefetch(
          from + (planes.begin * format_.lane_stride * from_bytes + ahead_ - (pixel_bytes < 0 ? bytes : 0)),
          bytes);
    }
    for (int plane = planes.begin; plane < planes.end; ++plane) {
      LineWriter& writer =
          writer_at(plane, row + (plane * job_.to_channel_stride + x * job_.x.to_stride) * to_bytes);
      layer > 0 ? fill(writer, plane, layer, pixels) : convert(writer, plane, from, pixels);
    }
  }
}

template <class Real>
void RowWriter<Real>::fill(LineWriter& writer, int plane, int layer, Index pixels) {
  const Index pixel_bytes = Index{pixel_lanes_} * size_of(program_.to);
  writer.append(fills_ + ((layer - 1) * planes_ + plane) * piece_pixels_ * pixel_bytes, pixels * pixel_bytes);
}

template <class Real>
void RowWriter<Real>::convert(LineWriter& writer, int plane, const std::byte* from, Index pixels) {
  const Index count = pixels * pixel_lanes_;
  const Index bytes = count * size_of(program_.to);
  if (format_.dtype == program_.to && program_.lane_steps == 0 && !program_.mixes) {
    from += plane * format_.lane_stride * size_of(format_.dtype);
    if (!shuffle_) return writer.append(from, bytes);
    (*shuffle_)(from, writer.piece<std::byte>(), pixels);
  } else if (ends_in_step_ && writer.can_generate(bytes)) {
    lane_values(plane, from, pixels, nullptr, &writer);
    return;
  } else {
    Real* target = program_.to == dtype_of<Real> ? writer.piece<Real>() : line_;
    const Real* values =
        program_.mixes ? apply_steps(program_.steps + Index{program_.lane_steps} * program_.lanes + plane,
                                     program_.mixed_steps, program_.channels, gray_values(from, pixels),
                                     false, count, target)
                       : lane_values(plane, from, pixels, target);
    if (values != writer.piece<Real>()) narrow_any(program_.to, values, writer.piece<std::byte>(), count);
  }
  writer.advance(bytes);
}

// The result is in `last_target` if anything had to be computed, unless it goes to a `writer`.
template <class Real>
const Real* RowWriter<Real>::lane_values(int lane, const std::byte* from, Index pixels, Real* last_target,
                                         LineWriter* writer) {
  const Index count = pixels * pixel_lanes_;
  from += lane * format_.lane_stride * size_of(format_.dtype);
  if (shuffle_) {
    (*shuffle_)(from, shuffled_, pixels);
    from = shuffled_;
  }
  const bool has_steps = program_.lane_steps > 0;
  const bool from_u8 = has_steps && format_.dtype == DType::u8 && dtype_of<Real> == DType::f32;
  const void* values = from;
  if (!from_u8 && format_.dtype != dtype_of<Real>) {
    Real* widened = has_steps ? line_ : last_target;
    widen_any(format_.dtype, from, widened, count);
    values = widened;
  }
  return apply_steps(program_.steps + lane, program_.lane_steps, program_.lanes, values, from_u8, count,
                     last_target, writer);
}

template <class Real>
const Real* RowWriter<Real>::gray_values(const std::byte* from, Index pixels) {
  Real* gray = gray_;
  const bool in_float = program_.mixes_in_float;
  std::fill_n(gray, pixels, 0);
  for (int lane = 0; lane < 3; ++lane) {
    const Real* values = lane_values(lane, from, pixels, line_);
    for (Index i = 0; i < pixels; ++i) gray[i] = add_to_gray(gray[i], lane, values[i], in_float);
  }
  return gray;
}

// The steps lie `pitch` apart. Two take one pass where nothing is rounded between them.
template <class Real>
const Real* RowWriter<Real>::apply_steps(const ValueStep<Real>* steps, int step_count, int pitch,
                                         const void* from, bool from_u8, Index count, Real* last_target,
                                         LineWriter* writer) {
  const Lanes<Real> lanes;
  const Index table_length = piece_pixels_ * pixel_lanes_;
  const auto in_own_precision = [](const ValueStep<Real>& step) {
    return dtype_of<Real> == DType::f32 || !step.in_float;
  };
  for (int done = 0; done < step_count; from_u8 = false) {
    const ValueStep<Real>* first = steps + Index{done} * pitch;
    const bool pairs = done + 1 < step_count && !first->rounds() && !first->clamps && !first[pitch].clamps &&
                       in_own_precision(*first) && in_own_precision(first[pitch]);
    const ValueStep<Real>& last = first[pairs ? pitch : 0];
    const Real* tables = pixel_lanes_ > 1 ? tables_ + 2 * table_length * done : nullptr;
    done += pairs ? 2 : 1;
    Real* to = done == step_count ? last_target : line_;

    if (first->rounds() && first->shift == 0 && first->scale == 1 && tables == nullptr && !from_u8) {
      round_line(first->rounds_to, static_cast<const Real*>(std::exchange(from, to)), to, shuffled_, count);
      continue;
    }
    const auto pass = [&](const auto* values, const auto& operand) {
      LineWriter* sink = done == step_count ? writer : nullptr;
      if (first->clamps) return step_line<Pass::clamp>(values, to, sink, count, operand);
      return pairs ? step_line<Pass::two_affines>(values, to, sink, count, operand)
                   : step_line<Pass::one_affine>(values, to, sink, count, operand);
    };
    const auto pass_from = [&](const auto* values) {
      if (tables != nullptr)
        return pass(values,
                    [=](int k, Index i) { return simd::LoadU(lanes, tables + k * table_length + i); });
      const std::array<Real, 4> operands{first->shift, first->scale, last.shift, last.scale};
      pass(values, [=](int k, Index) { return simd::Set(lanes, operands[k]); });
    };
    if constexpr (dtype_of<Real> == DType::f32) {
      from_u8 ? pass_from(static_cast<const std::uint8_t*>(from)) : pass_from(static_cast<const Real*>(from));
    } else if (in_own_precision(*first)) {
      pass_from(static_cast<const Real*>(from));
    } else {
      for (Index i = 0; i < count; ++i) to[i] = first[i % pixel_lanes_](static_cast<const Real*>(from)[i]);
    }
    if (last.rounds()) round_line(last.rounds_to, to, to, shuffled_, count);
    from = to;
  }
  return static_cast<const Real*>(from);
}

template class RowWriter<float>;
template class RowWriter<double>;

}  // namespace foveal
