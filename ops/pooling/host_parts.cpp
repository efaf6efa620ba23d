#include "ops/pooling/host_parts.hpp"

#include <algorithm>

namespace foveal::pooling {
namespace {

// Passes `count` values of type T to `writer`; `fill(to, first, count)` makes each piece of them.
template <class T, class Fill>
void write_pieces(LineWriter& writer, Index count, const Fill& fill) {
  constexpr Index most = LineWriter::most_bytes / sizeof(T);
  for (Index first = 0; first < count; first += most) {
    const Index piece = std::min(most, count - first);
    fill(writer.piece<T>(), first, piece);
    writer.advance(piece * Index{sizeof(T)});
  }
}

TapList::Step step_of(const HostWork& work, Index pixels) {
  return {pixels * work.plan.inner, pixels * work.index_pitch()};
}

}  // namespace

// Those rows are fetched front to back, however many they are.
Ahead HostWork::ahead(Index first, Index rows, const Taps<Index>& d, const Taps<Index>& h, Index x,
                      Index count, Index sites) const {
  if (!prefetches) return {};
  constexpr Index lead_bytes = 2048;
  constexpr Index most_bytes = 256 << 10;  // more would leave the cache before it is read
  const Index added = plan.h.outputs > 1 ? plan.h.stride : plan.h.length;
  if (added > plan.h.kernel + 1 || added > 16 || (plan.w.outputs > 1 && plan.w.stride > plan.w.kernel))
    return {};
  const Index pixel_bytes = plan.inner * size_of(rule.dtype);
  if (added > 1 && added * plan.w.length * pixel_bytes > most_bytes) return {};
  const Index step = plan.w.outputs > 1 ? plan.w.stride : plan.w.length;
  const Index rows_read =
      plan.h.length == 1 ? rows - 1 : (rows - 1) * added + (h.count - 1) * plan.h.step() + 1;
  return {reinterpret_cast<std::intptr_t>(element(first)) + lead_bytes +
              (rows_read * plan.w.length + x * step * added) * pixel_bytes,
          divide_up(rows * added * count * step * pixel_bytes, sites), d.count,
          plan.d.step() * plan.h.length * plan.w.length * pixel_bytes};
}

bool fits_a_scan(const HostWork& work, bool whole) {
  const Plan& plan = work.plan;
  if (plan.d.reach() * plan.h.reach() * (whole ? plan.w.reach() : 1) > most_taps) return false;
  const Index rows =
      (plan.d.reach() - 1) * plan.d.step() * plan.h.length + (plan.h.reach() - 1) * plan.h.step() + 1;
  const bool needs_codes = work.rule.indexed || (!whole && !work.rule.average);
  const Index columns = whole ? std::min(plan.w.span(), plan.w.length) : plan.w.span();
  return !needs_codes || (rows - 1) * plan.w.length + columns < most_code / work.index_pitch();
}

Uncut::Uncut(const Axis& axis) : begin(std::min(divide_up(axis.leading, axis.stride), axis.outputs)) {
  const Index room = axis.length + axis.leading - axis.span();
  end = std::clamp<Index>(room < 0 ? 0 : room / axis.stride + 1, begin, axis.outputs);
}

TapList::TapList(HostScratch& scratch, Index most, const HostWork& work)
    : TapList(scratch, most, step_of(work, work.plan.d.step() * work.plan.h.length * work.plan.w.length),
              step_of(work, work.plan.h.step() * work.plan.w.length), step_of(work, work.plan.w.step())) {}

void TapList::list(Index d, Index h, Index w) {
  counts_[0] = d;
  counts_[1] = h;
  counts_[2] = w;
  const auto [slice, row, column] = std::to_array(steps_);
  Tap* next = taps_;
  for (Index z = 0; z < d; ++z) {
    for (Index y = 0; y < h; ++y) {
      Tap tap{z * slice.offset + y * row.offset, z * slice.code + y * row.code};
      for (Index x = 0; x < w; ++x, tap.offset += column.offset, tap.code += column.code) *next++ = tap;
    }
  }
}

RowSites::RowSites(const HostWork& work)
    : inner_(work.plan.inner),
      stride_(work.plan.w.outputs == 1 ? 1 : work.plan.w.stride),
      lanes_(work.scanner.lanes),
      lane_bytes_(size_of(work.scanner.lane_dtype)),
      pixels_(inner_ >= lanes_ ? 1 : (lanes_ - inner_) / (stride_ * inner_) + 1),
      vectors_(divide_up(inner_, lanes_)) {}

Site* RowSites::place(Site* sites, Index windows, Site first) const {
  const Index width = stride_ == 1 ? windows * inner_ : inner_;
  for (Index x = 0; x < windows; x += stride_ == 1 ? windows : pixels_) {
    for (Index c = 0; c < width; c += lanes_)
      *sites++ = {first.from + x * stride_ * inner_ + c, first.to + x * inner_ + c};
  }
  return sites;
}

const ByteOrder* RowSites::order(ByteOrder& room) const {
  if (stride_ == 1 || pixels_ == 1) return nullptr;
  const Index bytes = inner_ * lane_bytes_;
  for (Index i = 0; i < std::ssize(room); ++i) room[i] = static_cast<std::uint8_t>(i);
  for (Index pixel = 1; pixel < pixels_; ++pixel) {
    for (Index i = 0; i < bytes; ++i)
      room[pixel * bytes + i] = static_cast<std::uint8_t>(pixel * stride_ * bytes + i);
  }
  return &room;
}

Results::Results(HostScratch& scratch, const HostWork& work, Index most, Index first, Index end)
    : codes(scratch.take<std::byte>(most * size_of(work.scanner.lane_dtype))),
      work_(work),
      values_(scratch.take<std::byte>(most * size_of(work.scanner.lane_dtype))),
      may_be_in_place_(!work.past_cache && work.scanner.lane_dtype == work.rule.output_dtype()),
      left_(end - first),
      starts_(work.rule.indexed ? scratch.take<int>(most) : nullptr),
      output_(static_cast<std::byte*>(work.plan.output) + first * size_of(work.rule.output_dtype()),
              work.past_cache),
      indices_(work.rule.indexed
                   ? static_cast<std::byte*>(work.plan.indices) + first * (work.rule.wide_indices ? 8 : 4)
                   : nullptr,
               work.past_cache && work.rule.indexed) {}

void Results::number(Index at, Index windows, Index first_start) {
  if (!work_.rule.indexed) return;
  const Index step = work_.plan.w.stride * work_.index_pitch();
  const Index channel_step = work_.rule.flat_indices ? 1 : 0;
  for (Index x = 0; x < windows; ++x) {
    for (Index c = 0; c < work_.plan.inner; ++c)
      starts_[at++] = static_cast<int>(first_start + x * step + c * channel_step);
  }
}

void Results::write_values(Index count) {
  const DType lane_dtype = work_.scanner.lane_dtype;
  left_ -= count;
  if (is_in_place_) return output_.advance(count * size_of(lane_dtype));
  if (lane_dtype == work_.rule.output_dtype()) return output_.append(values_, count * size_of(lane_dtype));
  if (work_.rule.average && size_of(lane_dtype) == 8) return write_narrowed<double, float>(count);
  with_type(work_.rule.dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) < sizeof(RealOf<T>)) write_narrowed<RealOf<T>, T>(count);
  });
}

template <class Lane, class T>
void Results::write_narrowed(Index count) {
  const auto* from = reinterpret_cast<const Lane*>(values_);
  write_pieces<T>(output_, count, [&](T* to, Index first, Index piece) {
    if constexpr (std::is_integral_v<T>) {  // a maximum is whole and in range already
      std::transform(from + first, from + first + piece, to,
                     [](Lane value) { return static_cast<T>(value); });
    } else {
      narrow_line(from + first, to, piece);
    }
  });
}

void Results::write_indices(Index base, Index count) {
  if (!work_.rule.indexed) return;
  const bool wide = work_.rule.wide_indices;
  if (size_of(work_.scanner.lane_dtype) == 4) {
    wide ? write_indices_as<int, Index>(base, count) : write_indices_as<int, int>(base, count);
  } else {
    wide ? write_indices_as<Index, Index>(base, count) : write_indices_as<Index, int>(base, count);
  }
}

template <class Code, class Int>
void Results::write_indices_as(Index base, Index count) {
  const auto* winners = reinterpret_cast<const Code*>(codes);
  const int* starts = starts_;
  write_pieces<Int>(indices_, count, [=](Int* __restrict to, Index first, Index piece) {
    for (Index i = 0; i < piece; ++i)
      to[i] = static_cast<Int>(base) + static_cast<Int>(starts[first + i] + winners[first + i]);
  });
}

}  // namespace foveal::pooling
