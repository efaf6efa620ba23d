// The TIFF component, on libtiff.
#include <fmt/core.h>
#include <tiffio.h>

#include "ops/io/tiff/parts.hpp"

namespace foveal {
namespace {

class Tiff : public TiffComponent {
 public:
  std::string about() const override {
    const std::string_view banner = TIFFGetVersion();  // "LIBTIFF, Version 4.5.0\nCopyright ..."
    const std::string_view line = banner.substr(0, banner.find('\n'));
    return fmt::format("TIFF and BigTIFF, with libtiff {}", line.substr(line.rfind(' ') + 1));
  }

  Tensor read_image(const Source& source, const TiffChoice& choice, const DecodeOptions& options,
                    Context& context) const override {
    return tiff::read_image(source, choice, options, context);
  }

  std::unique_ptr<RegionReader> open_image(const Source& source, const TiffChoice& choice,
                                           const DecodeOptions& options) const override {
    return tiff::open_image(source, choice, options);
  }

  TiffStack read_stack(const Source& source, Index max_values, Context& context) const override {
    return tiff::read_stack(source, max_values, context);
  }

  void write_image(const std::filesystem::path& file, const Tensor& image) const override {
    tiff::write_image(file, image);
  }

  void write_stack(const std::filesystem::path& file, const TiffStack& stack) const override {
    tiff::write_stack(file, stack);
  }

  void check_fits_tiff(const Tensor& tensor) const override { tiff::check_fits(tensor); }
};

}  // namespace
}  // namespace foveal

FOVEAL_COMPONENT(foveal::Tiff)
