// Decodes and encodes PNG with libpng. Samples pass as they are stored: no gamma or colour profile applies.
#include <png.h>
#include <zlib.h>

#include "ops/io/codec_support.hpp"

namespace foveal {
namespace {

[[noreturn]] void on_error(png_structp png, const char* message) {
  static_cast<ErrorTrap*>(png_get_error_ptr(png))->fail(message);
}

void on_warning(png_structp /*png*/, const char* /*message*/) {}

template <class T>
void store_luma(const T* rgb, T* gray, Index count) {
  for (Index i = 0; i < count; ++i)
    gray[i] = static_cast<T>(luma(rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]));
}

// libpng's own conversion truncates, where every other way to grey rounds.
Tensor to_gray(const Tensor& rgb, Context& context) {
  Tensor gray = allocate_image(context, rgb.dtype, rgb.shape[0], rgb.shape[1], 1);
  if (rgb.dtype == DType::u8) {
    store_luma(rgb.as<std::uint8_t>(), gray.as<std::uint8_t>(), gray.size());
  } else {
    store_luma(rgb.as<std::uint16_t>(), gray.as<std::uint16_t>(), gray.size());
  }
  return gray;
}

class Decoder {
 public:
  Decoder(Bytes file, const DecodeOptions& options) : unread_(file), options_(options) {}
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  StoredImage decode(Context& context) {
    trap_.run<InputError>([&] { read_header(); });
    const Index height = png_get_image_height(png_, info_);
    const Index width = png_get_image_width(png_, info_);
    check_pixel_limit(height, width, options_);
    constexpr Index best_deflate_ratio = 1032;
    const Index stored_bytes =
        height * width * png_get_channels(png_, info_) * png_get_bit_depth(png_, info_) / 8;
    if (stored_bytes > best_deflate_ratio * std::ssize(unread_)) {
      throw InputError("the file is cut short: it cannot hold the {}x{} pixels that it claims", height,
                       width);
    }
    trap_.run<InputError>([&] { choose_output(); });
    Tensor image = allocate_image(context, png_get_bit_depth(png_, info_) == 16 ? DType::u16 : DType::u8,
                                  height, width, png_get_channels(png_, info_));
    trap_.run<InputError>([&] { read_pixels(image); });
    if (options_.color == ReadColor::gray && image.shape[2] == 3) image = to_gray(image, context);
    return {image, find_exif()};
  }

 private:
  void read_header() {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, &trap_, on_error, on_warning);
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, take_bytes);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // max_pixels is the limit
    // By default a damaged chunk of transparency or orientation would be dropped without a word.
    const int on_bad_checksum = options_.strict ? PNG_CRC_ERROR_QUIT : PNG_CRC_QUIET_USE;
    png_set_crc_action(png_, on_bad_checksum, on_bad_checksum);
    // Leaves text and profiles uninflated. The chunks that make up the pixels are always read.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    if (options_.exif) {
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                  reinterpret_cast<png_const_bytep>("eXIf"), 1);
    }
    png_read_info(png_, info_);
  }

  void choose_output() {
    png_set_expand(png_);  // palettes to RGB, low depths to 8 bits, tRNS to alpha
    png_set_swap(png_);
    if (options_.color != ReadColor::unchanged) png_set_strip_alpha(png_);
    if (options_.color == ReadColor::rgb || options_.color == ReadColor::bgr) png_set_gray_to_rgb(png_);
    if (options_.color == ReadColor::bgr) png_set_bgr(png_);
    passes_ = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
  }

  void read_pixels(const Tensor& image) {
    for (int pass = 0; pass < passes_; ++pass) {
      for (Index y = 0; y < image.shape[0]; ++y) png_read_row(png_, row_of(image, y), nullptr);
    }
    png_read_end(png_, info_);  // eXIf may follow the pixels
  }

  std::string find_exif() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &exif) == 0) return {};
    return {reinterpret_cast<const char*>(exif), size};
  }

  static void take_bytes(png_structp png, png_bytep to, std::size_t count) {
    Bytes& unread = static_cast<Decoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "the file is cut short");
    std::copy_n(unread.data(), count, to);
    unread = unread.subspan(count);
  }

  Bytes unread_;
  DecodeOptions options_;
  ErrorTrap trap_{"cannot decode the PNG"};
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  int passes_ = 1;
};

class Encoder {
 public:
  Encoder() = default;
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  ~Encoder() { png_destroy_write_struct(&png_, &info_); }

  std::string encode(const Tensor& image) {
    trap_.run<std::runtime_error>([&] { write(image); });
    return std::move(file_);
  }

 private:
  void write(const Tensor& image) {
    constexpr std::array color_types{PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                     PNG_COLOR_TYPE_RGB_ALPHA};
    png_ = png_create_write_struct(PNG_LIBPNG_VER_STRING, &trap_, on_error, on_warning);
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_write_fn(png_, &file_, append, [](png_structp) {});
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_IHDR(png_, info_, static_cast<png_uint_32>(image.shape[1]),
                 static_cast<png_uint_32>(image.shape[0]), 8 * size_of(image.dtype),
                 color_types.at(image.shape[2] - 1), PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    // Trying every filter and searching for matches take most of the time, and gain little on photos.
    png_set_filter(png_, PNG_FILTER_TYPE_DEFAULT, PNG_FILTER_UP);
    png_set_compression_level(png_, Z_BEST_SPEED);
    png_set_compression_strategy(png_, Z_RLE);
    png_write_info(png_, info_);
    png_set_swap(png_);
    for (Index y = 0; y < image.shape[0]; ++y) png_write_row(png_, row_of(image, y));
    png_write_end(png_, nullptr);
  }

  static void append(png_structp png, png_bytep bytes, std::size_t count) {
    bool appended = true;
    try {
      static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<const char*>(bytes), count);
    } catch (const std::bad_alloc&) {
      appended = false;  // an exception may not pass through C
    }
    if (!appended) png_error(png, "out of memory");
  }

  ErrorTrap trap_{"cannot encode a PNG"};
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::string file_;
};

}  // namespace

StoredImage decode_png(Bytes file, const DecodeOptions& options, Context& context) {
  return Decoder(file, options).decode(context);
}

std::string encode_png(const Tensor& image) { return Encoder().encode(image); }

}  // namespace foveal
