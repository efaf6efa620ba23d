// Encodes baseline JPEG with libjpeg-turbo.
#include <cstdlib>

#include "ops/io/jpeg_errors.hpp"

namespace foveal {
namespace {

class Encoder {
 public:
  Encoder() { info_.err = &errors_; }
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  ~Encoder() {
    // After a failure, this is what points `file_` at the buffer as it has grown.
    if (info_.dest != nullptr) info_.dest->term_destination(&info_);
    jpeg_destroy_compress(&info_);
    if (file_ != room_.get()) std::free(file_);
  }

  std::string encode(const Tensor& image, int quality) {
    // Only for a file that outgrows this does the library allocate, and copy at each doubling.
    size_ = image.bytes() + 1024;
    room_ = Context::of(Backend::serial).allocate(static_cast<Index>(size_));
    file_ = static_cast<unsigned char*>(room_.get());
    errors_.trap.run<std::runtime_error>([&] { write(image, quality); });
    return {reinterpret_cast<const char*>(file_), size_};
  }

 private:
  void write(const Tensor& image, int quality) {
    jpeg_create_compress(&info_);
    jpeg_mem_dest(&info_, &file_, &size_);
    info_.image_height = static_cast<JDIMENSION>(image.shape[0]);
    info_.image_width = static_cast<JDIMENSION>(image.shape[1]);
    info_.input_components = static_cast<int>(image.shape[2]);
    info_.in_color_space = image.shape[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&info_);
    jpeg_set_quality(&info_, quality, TRUE);
    jpeg_start_compress(&info_, TRUE);
    for (Index y = 0; y < image.shape[0]; ++y) {
      JSAMPROW row = row_of(image, y);
      jpeg_write_scanlines(&info_, &row, 1);
    }
    jpeg_finish_compress(&info_);
  }

  JpegErrors errors_{"cannot encode a JPEG"};
  jpeg_compress_struct info_{};
  Buffer room_;
  unsigned char* file_ = nullptr;
  unsigned long size_ = 0;
};

}  // namespace

std::string encode_jpeg(const Tensor& image, int quality) { return Encoder().encode(image, quality); }

}  // namespace foveal
