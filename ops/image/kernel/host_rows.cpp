#include "ops/image/kernel/host_rows.hpp"

#include <utility>

namespace foveal {
namespace {

// Where the positions from `first` on stop lying in the same pads, at `end` at the latest.
int end_of_layer(const Frames& frames, int first, int end) {
  for (int k = 0; k < frames.pads; ++k) {
    for (const int edge : {frames.spans[k].begin, frames.spans[k].end})
      end = edge > first ? std::min(end, edge) : end;
  }
  return end;
}

// Prefetching takes all that lies between two pixels, which in a transposition is a row or a slice.
bool reads_whole_lines(RowFormat format, int lanes) {
  return std::abs(format.pixel_stride) <=
         std::max<Index>(LineWriter::line_bytes / size_of(format.dtype), lanes);
}

}  // namespace

template <class Real>
RowWriter<Real>::RowWriter(HostScratch& scratch, const Program<Real>& program, const ImageJob& job,
                           RowFormat format, bool past_cache, Index ahead)
    : program_(program),
      job_(job),
      format_(format),
      ahead_(reads_whole_lines(format, program.lanes) ? ahead : 0),
      from_bytes_(size_of(format.dtype)),
      to_bytes_(size_of(program.to)),
      sheets_(sheets_of(program, job, format.lane_stride)),
      sheet_planes_(job.writes_planes() && sheets_ == 1 ? program.channels : 1),
      sheet_lanes_(sheets_ > 1 || format.lane_stride == 0 ? 1 : program.lanes),
      pixel_lanes_(job.writes_planes() ? 1 : program.channels),
      reads_pixels_(sheet_lanes_ > 1 && std::abs(format.lane_stride) == 1),
      piece_pixels_(choose_piece(past_cache)),
      line_pitch_(std::min<Index>(piece_pixels_ + least_piece, job.x.length)),
      values_(scratch, line_dtype(), program.to,
              program.steps + (program.mixes ? Index{program.lane_steps} * program.lanes : 0),
              program.mixes ? program.mixed_steps : program.lane_steps, program.channels,
              pixel_lanes_ > 1 ? line_pitch_ * pixel_lanes_ : 0) {
  choose_stages(past_cache);
  if (program.mixes && (program.lane_steps > 0 || needs_double(format.dtype) != needs_double(line_dtype())))
    before_mix_.emplace(scratch, format.dtype, line_dtype(), program.steps, program.lane_steps, 3, 0);
  if (line_pitch_ > least_piece) line_pitch_ = round_up(line_pitch_, least_piece);
  if (gather_ || splits_ || program.mixes || joins_ || past_cache) {
    const Index widest = std::max({from_bytes_, to_bytes_, size_of(line_dtype())});
    const Index pixels = joins_sheets_ ? piece_pixels_ + least_piece : line_pitch_;
    const Index bytes = pixels * widest * std::max({sheet_lanes_, pixel_lanes_, program.mixes ? 3 : 1});
    // Each starts early in a page, for the reason that LineWriter gives, and not where the other does.
    constexpr Index page = LineWriter::page_bytes;
    std::byte* const start = scratch.take<std::byte>(2 * (bytes + page) + page);
    rooms_[0] = start + (page - misalignment(start, page)) % page;
    rooms_[1] = rooms_[0] + round_up(bytes, page) + page / 4;
  } else if (pixel_lanes_ == 1 || values_.treats_lanes_alike()) {
    piece_pixels_ = longest_side;
  }
  prepare_border(scratch);
  const Index row_bytes = Index{job.x.length} * pixel_lanes_ * sheet_planes_ * to_bytes_;
  band_rows_ = past_cache ? 1 : static_cast<int>(8192 / row_bytes + 1);
  if (!past_cache) return;
  const int writers = std::min(sheets_ * sheet_planes_, most_writers);
  writers_ = {scratch.take<LineWriter>(writers), static_cast<std::size_t>(writers)};
  for (LineWriter& writer : writers_) std::construct_at(&writer, job.to, true);
}

// Past the cache, short pieces keep both reads and writes in flight.
template <class Real>
Index RowWriter<Real>::choose_piece(bool past_cache) const {
  Index pixels = 8192 / (Index{std::max(sheet_lanes_, pixel_lanes_)} * (program_.mixes ? 4 : from_bytes_));
  if (past_cache) pixels = std::min(pixels, LineWriter::most_bytes / (Index{pixel_lanes_} * to_bytes_));
  return std::max(pixels / least_piece * least_piece, least_piece);
}

// Of what the last value steps take.
template <class Real>
DType RowWriter<Real>::line_dtype() const {
  if (!program_.mixes) return format_.dtype;
  return program_.mixes_in_float ? DType::f32 : DType::f64;
}

template <class Real>
void RowWriter<Real>::choose_stages(bool past_cache) {
  const Index run = reads_pixels_ ? sheet_lanes_ : 1;
  const bool is_dense = format_.pixel_stride == run;
  const bool keeps_pixels = reads_pixels_ && pixel_lanes_ > 1 && !program_.mixes;
  swaps_lanes_ = keeps_pixels && format_.lane_stride < 0 && is_dense;
  if (swaps_lanes_) gather_.emplace(from_bytes_, -from_bytes_, run * from_bytes_, run);
  if (!is_dense) gather_.emplace(run * from_bytes_, format_.pixel_stride * from_bytes_);
  splits_ = reads_pixels_ && !(keeps_pixels && (format_.lane_stride > 0 || swaps_lanes_));
  joins_ = pixel_lanes_ > 1 && (splits_ || !reads_pixels_);
  joins_sheets_ = sheets_ > 1 && is_dense && job_.x.frames.pads == 0 && values_.treats_lanes_alike() &&
                  format_.lane_stride == job_.x.length && job_.to_channel_stride == job_.x.length;
  if (past_cache || !values_.is_copy()) return;
  if (joins_) {
    last_ = Stage::join;
  } else if (splits_ && !program_.mixes) {
    last_ = Stage::split;
  } else if (sheet_planes_ == 1) {
    last_ = program_.mixes ? Stage::mix : (gather_ ? Stage::gather : Stage::values);
    only_copies_ = last_ == Stage::values;
  }
}

template <class Real>
void RowWriter<Real>::prepare_border(HostScratch& scratch) {
  const Frames& frames = job_.x.frames;
  for (int begin = 0, end = 0; begin < job_.x.length; begin = end) {
    end = end_of_layer(frames, begin, job_.x.length);
    parts_[part_count_++] = {begin, end - begin, frames.layer(begin)};
  }
  if (frames.pads == 0) return;

  const Index pixel_bytes = Index{pixel_lanes_} * to_bytes_;
  fill_bytes_ = std::clamp<Index>(LineWriter::most_bytes / pixel_bytes, 1, job_.x.length) * pixel_bytes;
  fill_planes_ =
      has_uniform_rows(program_.fills, frames.pads, program_.channels) ? 1 : sheets_ * sheet_planes_;
  std::byte* line = fills_ = scratch.take<std::byte>(fill_bytes_ * frames.pads * fill_planes_);
  for (int layer = 1; layer <= frames.pads; ++layer) {
    for (int plane = 0; plane < fill_planes_; ++plane, line += fill_bytes_) {
      with_type_within<Real>(program_.to, [&]<class T>(T) {
        for (int lane = 0; lane < pixel_lanes_; ++lane)
          reinterpret_cast<T*>(line)[lane] = narrow<T>(program_.fill(layer, plane + lane));
      });
      for (Index done = pixel_bytes; done < fill_bytes_; done *= 2)
        copy_run(line + done, line, std::min(done, fill_bytes_ - done));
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
HWY_INLINE void RowWriter<Real>::put(int plane, const std::byte* from, Index from_step, std::byte* to,
                                     int rows, Index bytes) {
  if (rows > 1) return copy_runs(to, job_.y.to_stride * to_bytes_, from, from_step, rows, bytes);
  writers_.empty() ? copy_run(to, from, bytes) : writer_at(plane, to).append(from, bytes);
}

template <class Real>
void RowWriter<Real>::fill(int sheet, int layer, std::byte* to, int rows, Index pixels) {
  const Index bytes = pixels * pixel_lanes_ * to_bytes_;
  const Index most = fill_bytes_;
  for (int plane = sheet; plane < sheet + sheet_planes_; ++plane, to += job_.to_channel_stride * to_bytes_) {
    const std::byte* line = fills_ + ((layer - 1) * fill_planes_ + (fill_planes_ > 1 ? plane : 0)) * most;
    for (Index done = 0; done < bytes; done += most)
      put(plane, line, 0, to + done, rows, std::min(bytes - done, most));
  }
}

template <class Real>
HWY_INLINE std::byte* RowWriter<Real>::row_at(Index image, int sheet, int y) const {
  return static_cast<std::byte*>(job_.to) +
         (image * job_.to_image_stride + sheet * job_.to_channel_stride + y * job_.y.to_stride) * to_bytes_;
}

// The rows all lie in `layer`.
template <class Real>
HWY_INLINE void RowWriter<Real>::write_band(int sheet, int rows, int layer, std::span<const Part> parts,
                                            const std::byte* from, Index row_bytes, std::byte* to) {
  const Index pixel_bytes = Index{pixel_lanes_} * to_bytes_;
  if (layer > 0 && layer == job_.x.frames.pads) {
    const Index first = parts.front().first;
    return fill(sheet, layer, to + first * pixel_bytes, rows,
                parts.back().first + parts.back().pixels - first);
  }
  for (const Part& part : parts) {
    std::byte* target = to + part.first * pixel_bytes;
    if (layer > 0 || part.layer > 0) {
      fill(sheet, std::max(layer, part.layer), target, rows, part.pixels);
      continue;
    }
    const std::byte* source = from + ((part.first - job_.x.frames.content().begin) * format_.pixel_stride +
                                      sheet * format_.lane_stride) *
                                         from_bytes_;
    if (only_copies_) put(sheet, source, row_bytes, target, rows, part.pixels * pixel_bytes);
    for (int row = 0; row < rows && !only_copies_; ++row)
      convert(sheet, source + row * row_bytes, target + row * job_.y.to_stride * to_bytes_, part.pixels);
  }
}

template <class Real>
void RowWriter<Real>::write_row(Index image, int y, const void* content) {
  const int layer = job_.y.frames.content().holds(y) ? 0 : job_.y.frames.layer(y);
  for (int sheet = 0; sheet < sheets_; ++sheet)
    write_band(sheet, 1, layer, {parts_, parts_ + part_count_}, static_cast<const std::byte*>(content), 0,
               row_at(image, sheet, y));
}

template <class Real>
void RowWriter<Real>::write(Index image, Span sheets, Span rows, Span columns, const void* content,
                            Index row_bytes) {
  Part parts[most_parts];
  Part* parts_end = parts;
  for (const Part& part : std::span(parts_, part_count_)) {
    const Index first = std::max<Index>(part.first, columns.begin);
    const Index end = std::min<Index>(part.first + part.pixels, columns.end);
    if (first < end) *parts_end++ = {first, end - first, part.layer};
  }
  if (joins_sheets_ && columns.length() == job_.x.length) {
    parts[0].pixels *= sheets.length();
    sheets.end = sheets.begin + 1;
  }
  for (int sheet = sheets.begin; sheet < sheets.end; ++sheet) {
    for (int y = rows.begin, end = 0; y < rows.end; y = end) {
      end = end_of_layer(job_.y.frames, y, std::min(rows.end, y + band_rows_));
      write_band(sheet, end - y, job_.y.frames.layer(y), {parts, parts_end},
                 static_cast<const std::byte*>(content) + (y - rows.begin) * row_bytes, row_bytes,
                 row_at(image, sheet, y));
    }
  }
}

template <class Real>
void RowWriter<Real>::convert(int sheet, const std::byte* from, std::byte* to, Index pixels) {
  const Index pixel_bytes = format_.pixel_stride * from_bytes_;
  for (Index done = 0, count = 0; done < pixels; done += count) {
    count = pixels - done < piece_pixels_ + least_piece ? pixels - done : piece_pixels_;
    const std::byte* piece = from + done * pixel_bytes;
    for (int lane = 0; ahead_ != 0 && lane < (reads_pixels_ ? 1 : sheet_lanes_); ++lane) {
      const Index bytes = count * std::abs(pixel_bytes);
      prefetch(piece + (lane * format_.lane_stride * from_bytes_ + ahead_ - (pixel_bytes < 0 ? bytes : 0)),
               bytes);
    }
    convert_piece(sheet, piece, to + done * pixel_lanes_ * to_bytes_, count);
  }
}

template <class Real>
HWY_INLINE void RowWriter<Real>::convert_piece(int sheet, const std::byte* from, std::byte* to,
                                               Index pixels) {
  Index pitch = format_.lane_stride;  // from one lane to the next, in elements
  int bytes = from_bytes_;
  int turn = 0;
  const auto target_of = [&](Stage stage) { return stage == last_ ? to : rooms_[turn ^= 1]; };
  const Index lowest_lane = reads_pixels_ && pitch < 0 ? sheet_lanes_ - 1 : 0;

  if (gather_) {
    std::byte* target = target_of(Stage::gather);
    if (swaps_lanes_) {
      (*gather_)(target, from, pixels, sheet_lanes_);
    } else if (reads_pixels_) {
      (*gather_)(target, from - lowest_lane * bytes, 1, pixels);
      target += lowest_lane * bytes;
    } else {
      for (int lane = 0; lane < sheet_lanes_; ++lane)
        (*gather_)(target + lane * line_pitch_ * bytes, from + lane * pitch * bytes, 1, pixels);
      pitch = sheet_lanes_ > 1 ? line_pitch_ : 0;
    }
    from = target;
  }
  if (splits_) {
    std::byte* target = target_of(Stage::split);
    const Index apart = last_ == Stage::split ? job_.to_channel_stride : line_pitch_;
    transpose_bytes(bytes, from - lowest_lane * bytes, sheet_lanes_, target + lowest_lane * apart * bytes,
                    pitch * apart, pixels, sheet_lanes_);
    from = target;
    pitch = apart;
  }
  if (program_.mixes) {
    const int real_bytes = size_of(line_dtype());
    if (before_mix_) {
      std::byte* target = rooms_[turn ^= 1];
      for (int lane = 0; lane < 3; ++lane)
        (*before_mix_)(lane, from + lane * pitch * bytes, target + lane * line_pitch_ * real_bytes, pixels);
      from = target;
      pitch = line_pitch_;
    }
    std::byte* target = target_of(Stage::mix);
    mix_lines_to_gray(before_mix_ ? line_dtype() : format_.dtype, from, pitch, target, pixels);
    from = target;
    pitch = 0;
    bytes = real_bytes;
  }
  if (joins_) {
    std::byte* target = target_of(Stage::join);
    transpose_bytes(bytes, from, pitch, target, pixel_lanes_, pixel_lanes_, pixels);
    from = target;
  }
  for (int i = 0; last_ == Stage::values && i < sheet_planes_; ++i) {
    store(sheet + i, from + i * pitch * bytes, to + i * job_.to_channel_stride * to_bytes_,
          pixels * pixel_lanes_, rooms_[turn ^ 1]);
  }
}

template <class Real>
HWY_INLINE void RowWriter<Real>::store(int plane, const std::byte* from, std::byte* to, Index count,
                                       std::byte* room) {
  if (!values_.is_copy()) {
    if (writers_.empty()) return values_(plane, from, to, count);
    LineWriter& writer = writer_at(plane, to);
    // Streaming does the lines at both ends apart, which short rows do not repay.
    if (count * to_bytes_ <= LineWriter::most_bytes / 2) {
      values_(plane, from, writer.piece<std::byte>(), count);
      return writer.advance(count * to_bytes_);
    }
    if (to_bytes_ > 1) return values_.stream(plane, from, writer, count);
    values_(plane, std::exchange(from, room), room, count);
  }
  put(plane, from, 0, to, 1, count * to_bytes_);
}

template class RowWriter<float>;
template class RowWriter<double>;

}  // namespace foveal
