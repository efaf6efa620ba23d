// The end of the image kernel on the host: takes rows of pixels to the output.
#pragma once

#include <optional>

#include "backends/runs.hpp"
#include "ops/image/kernel/host_values.hpp"

namespace foveal {

/// How the pixels of a row lie in memory, in the order of the output. Strides are in elements.
struct RowFormat {
  DType dtype;
  Index pixel_stride;
  Index lane_stride;
};

/// Works in pieces that stay in the first-level cache. Each goes through those of these stages that it needs:
///
///     gather pixels side by side -> split into lanes -> mix to grey -> join into pixels -> value steps
template <class Real>
class RowWriter {
 public:
  using Span = Frames::Span;

  static bool takes(const Program<Real>& program, const ImageJob& job) {
    return job.writes_planes() || job.writes_pixels(program.channels);
  }

  /// The parts of the output that can be written apart: its planes if they share no source, and else one.
  static int sheets_of(const Program<Real>& program, const ImageJob& job, Index lane_stride) {
    return job.writes_planes() && !program.mixes && std::abs(lane_stride) > 1 ? program.channels : 1;
  }

  /// `ahead`, if not 0, is how many bytes ahead of the pixels in hand to prefetch.
  RowWriter(HostScratch& scratch, const Program<Real>& program, const ImageJob& job, RowFormat format,
            bool past_cache, Index ahead);
  RowWriter(const RowWriter&) = delete;
  RowWriter& operator=(const RowWriter&) = delete;
  ~RowWriter() { std::ranges::destroy(writers_); }

  /// `content` is lane 0 of the first row's first pixel within the content, and the next row's lies
  /// `row_bytes` further on.
  void write(Index image, Span sheets, Span rows, Span columns, const void* content, Index row_bytes);

  void write_row(Index image, int y, const void* content);

 private:
  enum class Stage : std::uint8_t { gather, split, mix, join, values };

  // Columns that lie in the same pads.
  struct Part {
    Index first;
    Index pixels;
    int layer;
  };

  Index choose_piece(bool past_cache) const;
  DType line_dtype() const;
  void choose_stages(bool past_cache);
  void prepare_border(HostScratch& scratch);
  std::byte* row_at(Index image, int sheet, int y) const;
  LineWriter& writer_at(int plane, std::byte* to);
  void put(int plane, const std::byte* from, Index from_step, std::byte* to, int rows, Index bytes);
  void fill(int sheet, int layer, std::byte* to, int rows, Index pixels);
  void write_band(int sheet, int rows, int layer, std::span<const Part> parts, const std::byte* from,
                  Index row_bytes, std::byte* to);
  void convert(int sheet, const std::byte* from, std::byte* to, Index pixels);
  void convert_piece(int sheet, const std::byte* from, std::byte* to, Index pixels);
  void store(int plane, const std::byte* from, std::byte* to, Index count, std::byte* room);

  static constexpr int most_parts = 2 * most_pads + 1;
  static constexpr int most_writers = 8;
  static constexpr Index least_piece = 64;

  const Program<Real>& program_;
  const ImageJob& job_;
  RowFormat format_;
  Index ahead_;
  int from_bytes_;
  int to_bytes_;
  int sheets_;
  int sheet_planes_;
  int sheet_lanes_;  // that a sheet reads
  int pixel_lanes_;  // in a plane of the output
  bool reads_pixels_;
  bool joins_sheets_ = false;  // where they follow each other on both sides, and are treated alike
  Index piece_pixels_;         // the last piece may have least_piece more
  Index line_pitch_;           // of the lines in a room, in elements
  std::byte* rooms_[2]{};      // each stage reads one, and writes the other

  std::optional<GatherRuns> gather_;
  bool swaps_lanes_ = false;  // as it gathers
  bool splits_ = false;
  std::optional<ValueLines<Real>> before_mix_;
  bool joins_ = false;
  ValueLines<Real> values_;
  Stage last_ = Stage::values;  // which writes to the output
  bool only_copies_ = false;

  int band_rows_;  // that are written together, a part at a time
  Part parts_[most_parts];
  int part_count_ = 0;
  std::byte* fills_ = nullptr;  // [pad][plane, unless all are alike][fill_bytes_]
  Index fill_bytes_ = 0;
  int fill_planes_ = 0;
  std::span<LineWriter> writers_;  // only past the cache
};

}  // namespace foveal
