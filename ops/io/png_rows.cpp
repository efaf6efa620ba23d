#include "ops/io/png_rows.hpp"

#include "backends/host_loops.hpp"
#include "backends/lines.hpp"
#include "backends/simd.hpp"
#include "ops/io/byte_order.hpp"
#include "ops/io/codec_support.hpp"
#include "ops/io/deflate.hpp"

namespace foveal {
namespace {

class Chunks {
 public:
  explicit Chunks(Bytes bytes) : bytes_(bytes) {}

  bool is_next(std::string_view type) const {
    return bytes_.size() >= frame_bytes && std::ranges::equal(bytes_.subspan(4, 4), type);
  }

  /// Gives its content. Throws InputError.
  Bytes take() {
    const std::size_t length = number_at(0);
    if (length > bytes_.size() - frame_bytes ||
        number_at(8 + length) != crc32_of(std::as_bytes(bytes_.subspan(4, 4 + length))))
      throw InputError("a chunk is damaged");
    return std::exchange(bytes_, bytes_.subspan(frame_bytes + length)).subspan(8, length);
  }

 private:
  static constexpr std::size_t frame_bytes = 12;  // the length, the type and the checksum

  std::uint32_t number_at(std::size_t place) const {
    std::uint32_t number = 0;
    for (const std::uint8_t byte : bytes_.subspan(place, 4)) number = number << 8 | byte;
    return number;
  }

  Bytes bytes_;
};

// A pixel has at most 8 bytes, and each gets a lane of 16 bits.
using Pixel = simd::Vec128<std::int16_t>;

// Adds `predict(left, above, corner)` to each pixel. Every row may be read and written 8 bytes past its end.
template <class Predict>
void add_predictions(const std::uint8_t* from, const std::uint8_t* above, std::uint8_t* to, Index bytes,
                     Index step, Predict predict) {
  const simd::Full128<std::int16_t> wide;
  const simd::Full128<std::uint8_t> wrapping;
  const simd::Full64<std::uint8_t> narrow;
  Pixel left = simd::Zero(wide);
  Pixel corner = left;
  for (Index i = 0; i < bytes; i += step) {
    const Pixel up = simd::PromoteTo(wide, simd::LoadU(narrow, above + i));
    const Pixel difference = simd::PromoteTo(wide, simd::LoadU(narrow, from + i));
    left = simd::BitCast(
        wide, simd::BitCast(wrapping, difference) + simd::BitCast(wrapping, predict(left, up, corner)));
    simd::StoreU(simd::DemoteTo(narrow, left), narrow, to + i);
    corner = up;
  }
}

// The one of the three that is nearest to left + above - corner, with few steps that wait for `left`.
Pixel paeth(Pixel left, Pixel above, Pixel corner) {
  const Pixel bound = corner + corner + corner - above - left;
  const Pixel low = simd::Min(left, above);
  const Pixel high = simd::Max(left, above);
  return simd::IfThenElse(simd::Gt(bound, low), simd::IfThenElse(simd::Gt(high, bound), corner, low), high);
}

void undo_filter(const std::uint8_t* __restrict from, const std::uint8_t* __restrict above,
                 std::uint8_t* __restrict to, Index bytes, Index step) {
  const auto add = [&](auto predict) { add_predictions(from, above, to, bytes, step, predict); };
  switch (*from++) {
    case 0: std::copy_n(from, bytes, to); return;
    case 1: return add([](Pixel left, Pixel, Pixel) { return left; });
    case 2:
      for (Index i = 0; i < bytes; ++i) to[i] = static_cast<std::uint8_t>(from[i] + above[i]);
      return;
    case 3: return add([](Pixel left, Pixel up, Pixel) { return simd::ShiftRight<1>(left + up); });
    case 4: return add([](Pixel left, Pixel up, Pixel corner) { return paeth(left, up, corner); });
    default: throw InputError("a row has no valid filter");
  }
}

void read_rows(Inflater& inflater, int channels, bool as_bgr, const Tensor& image) {
  const Index height = image.shape[0];
  const Index width = image.shape[1];
  const int wanted = static_cast<int>(image.shape[2]);
  const int sample_bytes = size_of(image.dtype);
  const Index bytes = width * channels * sample_bytes;
  const Index block_rows = std::clamp<Index>((Index{256} << 10) / (1 + bytes), 1, height);
  HostScratch scratch;
  auto* const block = scratch.take<std::uint8_t>(block_rows * (1 + bytes));
  auto* row = scratch.take<std::uint8_t>(bytes);
  auto* above = scratch.take<std::uint8_t>(bytes);
  std::fill_n(above, bytes, 0);
  const bool reverses = as_bgr && channels >= 3;
  auto* const planes = wanted != channels || reverses ? scratch.take<std::uint8_t>(bytes) : nullptr;

  for (Index y = 0; y < height; ++y, std::swap(row, above)) {
    if (y % block_rows == 0) inflater.read(block, std::min(block_rows, height - y) * (1 + bytes));
    undo_filter(block + y % block_rows * (1 + bytes), above, row, bytes, Index{channels} * sample_bytes);
    if (planes != nullptr) {
      transpose_bytes(sample_bytes, row, channels, planes, width, width, channels);
      transpose_bytes(sample_bytes, planes + (reverses ? 2 * width * sample_bytes : 0),
                      channels < 3 ? 0 : (reverses ? -width : width), row_of(image, y), wanted, wanted,
                      width);
    } else {
      std::copy_n(row, bytes, row_of(image, y));
    }
    swap_bytes(row_of(image, y), sample_bytes, width * wanted);
  }
}

}  // namespace

bool read_plain_png_rows(Bytes chunks, int channels, bool as_bgr, const Tensor& image) {
  Chunks rest(chunks);
  Inflater inflater(Wrapper::zlib, [&] { return rest.is_next("IDAT") ? rest.take() : Bytes(); });
  try {
    read_rows(inflater, channels, as_bgr, image);
    inflater.finish(0);
    while (rest.is_next("tEXt") || rest.is_next("zTXt") || rest.is_next("iTXt") || rest.is_next("tIME"))
      rest.take();
    return rest.is_next("IEND") && rest.take().empty();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace foveal
