// Decodes one page, a chunk at a time. A chunk is a strip or a tile, with all its planes.
#pragma once

#include "core/regions.hpp"
#include "ops/io/tiff/colors.hpp"
#include "ops/io/tiff/file.hpp"

namespace foveal::tiff {

/// What the values are to mean: colours, as a viewer shows them, or the numbers in the file.
enum class Values : std::uint8_t { shown, stored };

/// Throws InputError for more than `max_pixels`, where a pixel counts once for every 8 bytes. `what` is "the
/// image", say.
void check_size(const Tensor& pixels, std::string_view what, Index max_pixels);

/// Failures are InputErrors.
class Decoder {
 public:
  /// Goes to the page, if one is given, where `file` must stay while this is used.
  Decoder(File& file, std::optional<std::uint64_t> page_offset, const DecodeOptions& options, Values values);

  /// HWC and without data. It is not yet upright.
  const Tensor& image() const { return image_; }
  int orientation() const { return orientation_; }

  /// Chunks are numbered row by row.
  Index chunk_count() const { return across_ * divide_up(image_.shape[0], chunk_height_); }
  void for_each_chunk_in(const Window& window, FunctionRef<Index> use) const;

  /// Its part within the image.
  Window window_of_chunk(Index chunk) const;

  /// Throws unless the file holds all chunks, which takes no decoding to tell.
  void check_complete();

  /// `to` is a view of the chunk's size, whose rows are dense.
  void decode(Index chunk, const Tensor& to);

  /// Where these chunks start, if the file holds their very values, end to end.
  std::optional<Index> start_of_run(Index begin, Index end) const;

  /// Puts these chunks in their places. `to` is dense, and as `image` describes it.
  void decode_range(Index begin, Index end, const Tensor& to);

 private:
  Samples read_sample_tags(Values values);
  void decode_plane(Index piece, Index rows, std::uint8_t* to);
  void decode_as_rgb(const Window& window, const Tensor& to);
  void unpack_row(const std::uint8_t* from, Index count, std::uint8_t* to, Index stride) const;
  bool has_failed(bool succeeded);

  File& file_;
  bool strict_;
  bool fills_16_bits_;
  bool is_tiled_ = false;
  bool needs_conversion_to_rgb_ = false;  // by libtiff, which alone knows the colour space
  bool scales_low_depths_ = false;
  int bits_ = 0;
  int orientation_ = 1;
  DType sample_dtype_ = DType::u8;
  Index samples_ = 0;
  Index planes_ = 0;
  Index chunk_height_ = 0;
  Index chunk_width_ = 0;
  Index across_ = 0;
  Index row_bytes_ = 0;  // of one plane of a chunk
  Colors colors_;
  Tensor image_;
};

}  // namespace foveal::tiff
