// What the image codecs share.
#pragma once

#include <algorithm>
#include <csetjmp>
#include <cstring>

#include "backends/function_ref.hpp"
#include "core/error.hpp"
#include "ops/io/codecs.hpp"

namespace foveal {

/// libjpeg and libpng leave a failed call by longjmp. This turns that into an exception.
class ErrorTrap {
 public:
  /// `what` opens the message.
  explicit ErrorTrap(const char* what) : what_(what) {}

  /// Throws Error if `calls` ends in `fail`, which skips destructors: `calls` may hold nothing that has one.
  template <class Error>
  void run(FunctionRef<> calls) {
    if (setjmp(jump_) != 0) throw Error(InputError("{}: {}", what_, cause_.data()));
    calls();
  }

  [[noreturn]] void fail(const char* cause) {
    std::strncpy(cause_.data(), cause, cause_.size() - 1);
    std::longjmp(jump_, 1);
  }

 private:
  const char* what_;
  std::jmp_buf jump_{};
  std::array<char, 256> cause_{};
};

inline void check_pixel_limit(Index height, Index width, const DecodeOptions& options) {
  if (height * width <= options.max_pixels) return;
  throw InputError("the image has {}x{} pixels, above the limit of {}; raise max_pixels to read it", height,
                   width, options.max_pixels);
}

inline Tensor allocate_image(Context& context, DType dtype, Index height, Index width, Index channels) {
  return Tensor::allocate(context, Memory::host, dtype, {height, width, channels}, Layout("HWC"));
}

inline std::uint8_t* row_of(const Tensor& image, Index row) {
  return image.as<std::uint8_t>() + row * image.strides[0] * size_of(image.dtype);
}

/// The luma of ITU-R BT.601, which is also what a JPEG stores. Its weights sum to 2^16.
constexpr std::uint32_t luma(std::uint32_t red, std::uint32_t green, std::uint32_t blue) {
  return (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16;
}

}  // namespace foveal
