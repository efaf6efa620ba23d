#include "ops/io/tiff/decoder.hpp"

#include "ops/io/codec_support.hpp"
#include "ops/io/tiff/deflated.hpp"

namespace foveal::tiff {
namespace {

// Not a GPU's scarce pinned memory.
Buffer scratch(Index bytes) { return Context::of(Backend::serial).allocate(bytes); }

Tensor describe_pixels(DType dtype, Index height, Index width, Index channels) {
  constexpr Index longest = std::numeric_limits<std::int32_t>::max();
  const double values = static_cast<double>(height) * static_cast<double>(width * channels);
  if (std::min(height, width) < 1 || std::max(height, width) > longest || values > 0x1p52)
    throw InputError("claims a size of {}x{} pixels, which cannot be read", height, width);
  return Tensor::describe(dtype, {height, width, channels}, Layout("HWC"));
}

DType dtype_for(int format, int bits) {
  if (format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID) {
    if (bits >= 1 && bits <= 16) return bits <= 8 ? DType::u8 : DType::u16;
    if (bits == 32) return DType::i64;
  }
  for (const DType dtype :
       {DType::i8, DType::i16, DType::i32, DType::i64, DType::f16, DType::f32, DType::f64}) {
    if (bits == 8 * size_of(dtype) && format == (is_float(dtype) ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_INT))
      return dtype;
  }
  const char* kind = format == SAMPLEFORMAT_INT      ? "signed"
                     : format == SAMPLEFORMAT_IEEEFP ? "float"
                                                     : "unsigned";
  throw InputError("has {}-bit {} samples, which no dtype holds", bits,
                   format > SAMPLEFORMAT_VOID ? "complex" : kind);
}

std::vector<std::array<std::uint8_t, 3>> palette_of(const File& file, int bits) {
  const std::uint16_t *red = nullptr, *green = nullptr, *blue = nullptr;
  if (TIFFGetField(file.get(), TIFFTAG_COLORMAP, &red, &green, &blue) == 0)
    throw InputError("lacks its palette");
  std::vector<std::array<std::uint8_t, 3>> palette(std::size_t{1} << bits);
  int highest = 0;
  for (std::size_t i = 0; i < palette.size(); ++i) highest |= red[i] | green[i] | blue[i];
  const int shift = highest > 255 ? 8 : 0;  // some writers use only 8 of the 16 bits
  const auto level = [&](int value) { return static_cast<std::uint8_t>(value >> shift); };
  for (std::size_t i = 0; i < palette.size(); ++i)
    palette[i] = {level(red[i]), level(green[i]), level(blue[i])};
  return palette;
}

bool has_only_alpha_besides(const File& file) {
  std::uint16_t count = 0;
  const std::uint16_t* kinds = nullptr;
  TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
  return count == 1 && kinds[0] != EXTRASAMPLE_UNSPECIFIED;
}

// The first bit is a byte's highest.
std::uint32_t packed_value(const std::uint8_t* row, Index number, int bits) {
  const Index end = (number + 1) * bits;
  std::uint32_t word = 0;
  for (Index byte = number * bits / 8; 8 * byte < end; ++byte) word = word << 8 | row[byte];
  return (word >> (-end & 7)) & ((1U << bits) - 1);
}

}  // namespace

void check_size(const Tensor& pixels, std::string_view what, Index max_pixels) {
  const Index weight = divide_up<Index>(pixels.shape[2] * size_of(pixels.dtype), 8);
  if (pixels.shape[0] * pixels.shape[1] * weight <= max_pixels) return;
  throw InputError("{} has {}x{} pixels{}, above the limit of {}; raise max_pixels to read it", what,
                   pixels.shape[0], pixels.shape[1],
                   weight == 1 ? "" : fmt::format(" that count {} times for their channels", weight),
                   max_pixels);
}

Decoder::Decoder(File& file, std::optional<std::uint64_t> page_offset, const DecodeOptions& options,
                 Values values)
    : file_(file), strict_(options.strict), fills_16_bits_(options.fills_16_bits) {
  if (page_offset) file.go_to(*page_offset);
  const auto compression = file.tag<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  if (TIFFIsCODECConfigured(compression) == 0) {
    const bool is_jpeg_2000 =
        compression == COMPRESSION_JP2000 || (compression >= 33003 && compression <= 33005);
    throw InputError("has compression {}{}, which this libtiff cannot decode", compression,
                     is_jpeg_2000 ? " (JPEG 2000)" : "");
  }
  if (file.tag<std::uint32_t>(TIFFTAG_IMAGEDEPTH, 1) > 1)
    throw InputError("holds a volume in one page (ImageDepth); save it with a page for each slice");
  Samples samples = read_sample_tags(values);
  sample_dtype_ = samples.dtype;
  samples_ = samples.count;
  colors_ = Colors(std::move(samples), values == Values::stored ? ReadColor::unchanged : options.color);
  if (options.exif) orientation_ = file.tag<std::uint16_t>(TIFFTAG_ORIENTATION, 1);

  const Index height = file.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH, 0);
  const Index width = file.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH, 0);
  image_ = describe_pixels(colors_.dtype(), height, width, colors_.channels());
  is_tiled_ = TIFFIsTiled(file.get()) != 0;
  chunk_width_ = is_tiled_ ? file.tag<std::uint32_t>(TIFFTAG_TILEWIDTH, 0) : width;
  chunk_height_ = is_tiled_ ? file.tag<std::uint32_t>(TIFFTAG_TILELENGTH, 0)
                            : std::min<Index>(file.tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP, -1), height);
  // A small image may have one tile of the usual size.
  check_size(describe_pixels(sample_dtype_, chunk_height_, chunk_width_, samples_),
             is_tiled_                 ? "each tile"
             : chunk_height_ == height ? "the image"
                                       : "each strip",
             std::max(options.max_pixels, is_tiled_ ? Index{1} << 20 : 0));
  across_ = divide_up(width, chunk_width_);
  row_bytes_ = divide_up<Index>(chunk_width_ * (samples_ / planes_) * bits_, 8);
}

Samples Decoder::read_sample_tags(Values values) {
  const Index count = file_.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
  const auto photometric = file_.tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  bits_ = file_.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1);
  planes_ = file_.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG, 1) == PLANARCONFIG_SEPARATE ? count : 1;
  Samples samples{dtype_for(file_.tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT), bits_), count};
  const bool has_white = samples.dtype == DType::u8 || (samples.dtype == DType::u16 && bits_ == 16);

  if (photometric == PHOTOMETRIC_YCBCR && count == 3 && planes_ == 1 &&
      file_.tag<std::uint16_t>(TIFFTAG_COMPRESSION, 0) == COMPRESSION_JPEG) {
    TIFFSetField(file_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    samples.model = Model::rgb;
  } else if (count == 3 && (photometric == PHOTOMETRIC_YCBCR ||
                            (photometric == PHOTOMETRIC_CIELAB && values == Values::shown))) {
    needs_conversion_to_rgb_ = true;
    return {DType::u8, 3, Model::rgb};
  } else if (values == Values::stored) {
    return samples;
  } else if (photometric == PHOTOMETRIC_RGB && count >= 3) {
    samples.model = Model::rgb;
  } else if (photometric == PHOTOMETRIC_PALETTE &&
             (samples.dtype == DType::u8 || samples.dtype == DType::u16)) {
    return {samples.dtype, count, Model::palette, palette_of(file_, bits_)};
  } else if (photometric == PHOTOMETRIC_SEPARATED && count >= 4 && has_white &&
             file_.tag<std::uint16_t>(TIFFTAG_INKSET, INKSET_CMYK) == INKSET_CMYK) {
    samples.model = Model::inks;
  } else if (count == 1 || (count == 2 && has_only_alpha_besides(file_))) {
    samples.model = photometric == PHOTOMETRIC_MINISWHITE && has_white ? Model::white_is_zero : Model::grey;
  } else if (photometric > PHOTOMETRIC_RGB && count >= 3) {
    throw InputError("has the colour space {} (PhotometricInterpretation), which cannot be read",
                     photometric);
  }
  scales_low_depths_ = bits_ < 8;
  return samples;
}

Window Decoder::window_of_chunk(Index chunk) const {
  const Index y = chunk / across_ * chunk_height_;
  const Index x = chunk % across_ * chunk_width_;
  return {y, x, std::min(chunk_height_, image_.shape[0] - y), std::min(chunk_width_, image_.shape[1] - x)};
}

void Decoder::for_each_chunk_in(const Window& window, FunctionRef<Index> use) const {
  for (Index row = window.y / chunk_height_; row * chunk_height_ < window.y + window.height; ++row) {
    for (Index column = window.x / chunk_width_; column * chunk_width_ < window.x + window.width; ++column)
      use(row * across_ + column);
  }
}

void Decoder::check_complete() {
  if (!strict_) return;
  file_.messages().clear();
  const auto size = static_cast<std::uint64_t>(file_.bytes().size());
  for (Index piece = 0; piece < planes_ * chunk_count(); ++piece) {
    int no_offset = 0;
    int no_length = 0;
    const std::uint64_t offset = TIFFGetStrileOffsetWithErr(file_.get(), piece, &no_offset);
    const std::uint64_t bytes = TIFFGetStrileByteCountWithErr(file_.get(), piece, &no_length);
    if (has_failed(no_offset == 0 && no_length == 0) || offset > size || bytes > size - offset ||
        (bytes == 0 && !is_tiled_)) {
      throw InputError("the file is cut short: it lacks {} {} of {}", is_tiled_ ? "tile" : "strip", piece + 1,
                       planes_ * chunk_count());
    }
  }
}

bool Decoder::has_failed(bool succeeded) { return !succeeded || !file_.messages().fault().empty(); }

// A tile without bytes is one that a sparse file leaves out.
void Decoder::decode_plane(Index piece, Index rows, std::uint8_t* to) {
  const Index bytes = rows * row_bytes_;
  const bool is_left_out = is_tiled_ && TIFFGetStrileByteCount(file_.get(), piece) == 0;
  if (is_left_out || !strict_) std::memset(to, 0, bytes);
  if (is_left_out) return;
  if (is_deflated(file_)) return read_deflated(file_, piece, {to, to + bytes}, row_bytes_, strict_);
  file_.messages().clear();
  const Index decoded =
      (is_tiled_ ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(file_.get(), piece, to, bytes);
  if (strict_ && has_failed(decoded == bytes)) file_.fail();
}

void Decoder::decode_as_rgb(const Window& window, const Tensor& to) {
  std::array<char, 1024> why_not{};
  TIFFRGBAImage image{};
  if (TIFFRGBAImageBegin(&image, file_.get(), strict_ ? 1 : 0, why_not.data()) == 0)
    throw InputError("its colours cannot be read: {}", why_not.data());
  const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> ending(&image, TIFFRGBAImageEnd);
  image.req_orientation = image.orientation;
  image.row_offset = static_cast<int>(window.y);
  image.col_offset = static_cast<int>(window.x);
  const Buffer buffer = scratch(window.height * window.width * 4);
  auto* const words = static_cast<std::uint32_t*>(buffer.get());
  std::fill_n(words, window.height * window.width, 0);
  file_.messages().clear();
  if (has_failed(TIFFRGBAImageGet(&image, words, window.width, window.height) != 0) && strict_) file_.fail();
  auto* const rgb = static_cast<std::uint8_t*>(buffer.get());
  for (Index i = 0; i < window.height * window.width; ++i) std::memmove(rgb + 3 * i, words + i, 3);
  for (Index y = 0; y < window.height; ++y)
    colors_.convert(rgb + 3 * y * window.width, row_of(to, y), window.width);
}

// `stride` is in samples.
void Decoder::unpack_row(const std::uint8_t* from, Index count, std::uint8_t* to, Index stride) const {
  const auto store = [&](auto value_at) {
    auto* const values = reinterpret_cast<decltype(value_at(0))*>(to);
    for (Index i = 0; i < count; ++i) values[i * stride] = value_at(i);
  };
  if (bits_ < 8) {
    const std::uint32_t most = (1U << bits_) - 1;
    const std::uint32_t white = scales_low_depths_ ? 255 : most;
    store([&](Index i) {
      return static_cast<std::uint8_t>((packed_value(from, i, bits_) * white + most / 2) / most);
    });
  } else if (bits_ == 8) {
    store([&](Index i) { return from[i]; });
  } else if (bits_ < 16) {
    const std::uint32_t most = (1U << bits_) - 1;
    store([&](Index i) {
      const std::uint32_t value = packed_value(from, i, bits_);
      return static_cast<std::uint16_t>(fills_16_bits_ ? (value * 65535 + most / 2) / most : value);
    });
  } else if (bits_ == 16) {
    store([&](Index i) { return reinterpret_cast<const std::uint16_t*>(from)[i]; });
  } else if (bits_ == 64) {
    store([&](Index i) { return reinterpret_cast<const std::uint64_t*>(from)[i]; });
  } else if (sample_dtype_ == DType::i64) {
    store([&](Index i) -> std::int64_t { return reinterpret_cast<const std::uint32_t*>(from)[i]; });
  } else {
    store([&](Index i) { return reinterpret_cast<const std::uint32_t*>(from)[i]; });
  }
}

void Decoder::decode(Index chunk, const Tensor& to) {
  const Window window = window_of_chunk(chunk);
  if (needs_conversion_to_rgb_) return decode_as_rgb(window, to);
  const int sample_bytes = size_of(sample_dtype_);
  const bool is_unpacked = planes_ == 1 && bits_ == 8 * sample_bytes;
  const Index rows = is_tiled_ ? chunk_height_ : window.height;
  if (is_unpacked && colors_.changes_nothing() && rows == window.height && chunk_width_ == window.width &&
      to.is_dense()) {
    return decode_plane(chunk, rows, row_of(to, 0));
  }

  const Buffer buffer = scratch(planes_ * rows * row_bytes_);
  const auto stored = [&](Index plane, Index y) {
    return static_cast<std::uint8_t*>(buffer.get()) + (plane * rows + y) * row_bytes_;
  };
  for (Index plane = 0; plane < planes_; ++plane)
    decode_plane(plane * chunk_count() + chunk, rows, stored(plane, 0));
  const Buffer row = scratch(window.width * samples_ * sample_bytes);
  auto* const unpacked = static_cast<std::uint8_t*>(row.get());
  for (Index y = 0; y < window.height; ++y) {
    for (Index plane = 0; !is_unpacked && plane < planes_; ++plane)
      unpack_row(stored(plane, y), window.width * samples_ / planes_, unpacked + plane * sample_bytes,
                 planes_);
    colors_.convert(is_unpacked ? stored(0, y) : unpacked, row_of(to, y), window.width);
  }
}

std::optional<Index> Decoder::start_of_run(Index begin, Index end) const {
  if (!strict_ || is_tiled_ || needs_conversion_to_rgb_ || planes_ != 1 ||
      bits_ != 8 * size_of(sample_dtype_) || !colors_.changes_nothing() ||
      file_.tag<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE) != COMPRESSION_NONE ||
      file_.tag<std::uint16_t>(TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) != FILLORDER_MSB2LSB)
    return {};
  const auto size = static_cast<std::uint64_t>(file_.bytes().size());
  const std::uint64_t start = TIFFGetStrileOffset(file_.get(), begin);
  std::uint64_t next = start;
  for (Index strip = begin; strip < end; ++strip) {
    const auto bytes = static_cast<std::uint64_t>(window_of_chunk(strip).height * row_bytes_);
    if (next == 0 || next > size || bytes > size - next || TIFFGetStrileOffset(file_.get(), strip) != next ||
        TIFFGetStrileByteCount(file_.get(), strip) < bytes)
      return {};
    next += bytes;
  }
  return static_cast<Index>(start);
}

void Decoder::decode_range(Index begin, Index end, const Tensor& to) {
  if (const std::optional<Index> start = start_of_run(begin, end)) {
    const Index y = begin * chunk_height_;
    const Window rows{y, 0, std::min(end * chunk_height_, image_.shape[0]) - y, image_.shape[1]};
    return file_.read_values(*start, window_of(to, rows));
  }
  for (Index chunk = begin; chunk < end; ++chunk) decode(chunk, window_of(to, window_of_chunk(chunk)));
}

}  // namespace foveal::tiff
