// Writes images and stacks, uncompressed and in strips.
#include <fcntl.h>
#include <unistd.h>

#include <functional>

#include "core/atomic_file.hpp"
#include "core/error.hpp"
#include "ops/io/tiff/hyperstack.hpp"
#include "ops/io/tiff/parts.hpp"

namespace foveal::tiff {
namespace {

namespace fs = std::filesystem;

constexpr Index strip_bytes = Index{256} << 10;

// libtiff goes back to link each page, so it needs a descriptor of its own that can read and seek.
class Output {
 public:
  Output(const fs::path& file, Index bytes, Index pages) : name_(file), file_(file) {
    if (file_.temporary().empty()) cannot_write(file, std::make_error_code(std::errc::invalid_seek));
    const int descriptor = open(file_.temporary().c_str(), O_RDWR | O_CLOEXEC);
    if (descriptor < 0) cannot_write(file);
    const bool is_big = bytes + bytes / 1024 + (pages + 256) * 1024 >= Index{1} << 32;  // with the tags
    errno = 0;
    tiff_.reset(TIFFFdOpenExt(descriptor, "TIFF", is_big ? "w8" : "w", messages_.options()));
    if (tiff_) return;
    close(descriptor);
    check(false);
  }

  template <class... Values>
  void set(std::uint32_t tag, Values... values) {
    check(TIFFSetField(tiff_.get(), tag, values...) != 0);
  }

  /// Adds a page for an HWC image of this shape, with the tags set so far.
  void add_page(const Tensor& pixels) {
    describe(pixels, strip_rows(pixels));
    check(TIFFDeferStrileArrayWriting(tiff_.get()) != 0 && TIFFWriteCheck(tiff_.get(), 0, "TIFF") != 0);
    check(TIFFWriteDirectory(tiff_.get()) != 0);
    ++pages_;
  }

  /// Writes every page's dense pixels, end to end behind all tags. Readers of ImageJ's stacks rely on that.
  void fill_pages(const std::function<Tensor(Index)>& pixels_of) {
    for_each_page([&](Index) { check(TIFFForceStrileArrayWriting(tiff_.get()) != 0); });
    for_each_page([&](Index number) {
      const Tensor pixels = pixels_of(number);
      const Index height = pixels.shape[0];
      const Index row_bytes = pixels.bytes() / height;
      const Index rows = strip_rows(pixels);
      for (Index y = 0; y < height; y += rows) {
        const Index bytes = std::min(rows, height - y) * row_bytes;
        check(TIFFWriteRawStrip(tiff_.get(), y / rows, pixels.as<std::byte>() + y * row_bytes, bytes) ==
              bytes);
      }
      check(TIFFFlush(tiff_.get()) != 0);
    });
  }

  void commit() {
    const int descriptor = TIFFFileno(tiff_.get());
    TIFFCleanup(tiff_.release());
    check(close(descriptor) == 0);
    file_.commit();
  }

 private:
  static Index strip_rows(const Tensor& pixels) {
    return std::clamp<Index>(strip_bytes / (pixels.bytes() / pixels.shape[0]), 1, pixels.shape[0]);
  }

  void for_each_page(FunctionRef<Index> body) {
    for (Index number = 0; number < pages_; ++number) {
      check((number == 0 ? TIFFSetDirectory(tiff_.get(), 0) : TIFFReadDirectory(tiff_.get())) != 0);
      body(number);
    }
  }

  void describe(const Tensor& pixels, Index rows) {
    const int channels = static_cast<int>(pixels.shape[2]);
    const int colors = channels == 3 || channels == 4 ? 3 : 1;
    const bool is_unsigned = pixels.dtype == DType::u8 || pixels.dtype == DType::u16;
    set(TIFFTAG_IMAGELENGTH, static_cast<std::uint32_t>(pixels.shape[0]));
    set(TIFFTAG_IMAGEWIDTH, static_cast<std::uint32_t>(pixels.shape[1]));
    set(TIFFTAG_ROWSPERSTRIP, static_cast<std::uint32_t>(rows));
    set(TIFFTAG_SAMPLESPERPIXEL, channels);
    set(TIFFTAG_BITSPERSAMPLE, 8 * size_of(pixels.dtype));
    set(TIFFTAG_SAMPLEFORMAT, is_float(pixels.dtype) ? SAMPLEFORMAT_IEEEFP
                              : is_unsigned          ? SAMPLEFORMAT_UINT
                                                     : SAMPLEFORMAT_INT);
    set(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    set(TIFFTAG_PHOTOMETRIC, colors == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    const std::vector<std::uint16_t> extras(channels - colors,
                                            channels <= 4 ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED);
    if (!extras.empty()) set(TIFFTAG_EXTRASAMPLES, channels - colors, extras.data());
  }

  void check(bool succeeded) const {
    if (succeeded) return;
    if (errno != 0) cannot_write(name_);
    throw std::runtime_error(fmt::format("cannot write {}: {}", name_.string(), messages_.fault()));
  }

  fs::path name_;
  AtomicFile file_;
  Messages messages_;
  Handle tiff_{nullptr, TIFFClose};
  Index pages_ = 0;
};

}  // namespace

void check_fits(const Tensor& tensor) {
  if (tensor.dtype == DType::bf16) throw UsageError("TIFF cannot hold bf16; `cast` it to f32 first");
  if (tensor.size() == 0) throw UsageError("{} has no pixels to write", to_string(tensor));
  if (tensor.extent('C') > 65535 ||
      std::max(tensor.extent('H'), tensor.extent('W')) > std::numeric_limits<std::int32_t>::max()) {
    throw UsageError("TIFF holds up to 65535 channels and sides below 2^31, not {}", to_string(tensor));
  }
}

void write_image(const fs::path& file, const Tensor& image) {
  Output output(file, image.bytes(), 1);
  output.add_page(image);
  output.fill_pages([&](Index) { return image; });
  output.commit();
}

void write_stack(const fs::path& file, const TiffStack& stack) {
  const Tensor& voxels = stack.voxels;
  const Index channels = voxels.extent('C');
  const Index depth = voxels.extent('D');
  Output output(file, voxels.bytes(), channels * depth);
  output.set(TIFFTAG_IMAGEDESCRIPTION, describe_hyperstack(stack).c_str());
  Tensor page = Tensor::describe(voxels.dtype, {voxels.extent('H'), voxels.extent('W'), 1});
  for (Index number = 0; number < channels * depth; ++number) {
    if (stack.spacing) {
      output.set(TIFFTAG_RESOLUTIONUNIT, RESUNIT_NONE);
      output.set(TIFFTAG_YRESOLUTION, 1 / (*stack.spacing)[1]);
      output.set(TIFFTAG_XRESOLUTION, 1 / (*stack.spacing)[2]);
    }
    output.add_page(page);
  }
  output.fill_pages([&](Index number) {
    page.data = voxels.as<std::byte>() + (number % channels * depth + number / channels) * page.bytes();
    return page;
  });
  output.commit();
}

}  // namespace foveal::tiff
