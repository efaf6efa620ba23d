// TIFF and BigTIFF files: images, the levels of pyramids, regions of either, and stacks of pages.
#pragma once

#include <array>

#include "core/component.hpp"
#include "core/regions.hpp"
#include "ops/io/codecs.hpp"

namespace foveal {

/// Whether a file that starts with these bytes, four or more, is a TIFF or a BigTIFF.
constexpr bool is_tiff(std::string_view start) {
  using namespace std::string_view_literals;
  return start.starts_with("II*\0"sv) || start.starts_with("MM\0*"sv) || start.starts_with("II+\0"sv) ||
         start.starts_with("MM\0+"sv);
}

/// Which of a file's images to read.
struct TiffChoice {
  std::optional<Index> page{};  // among those of full size; without it, a file may have only one
  Index level = 0;
};

struct TiffStack {
  Tensor voxels;                                   // DHW, or CDHW
  std::optional<std::array<double, 3>> spacing{};  // along D, H and W, in `unit`; 0 where not stated
  std::string unit{};                              // as plain_unit spells it, such as "um"; may be empty
};

/// Nothing is printed. Reading throws InputError, and writing std::runtime_error. All of it works on
/// several threads at once.
class TiffComponent : public Component {
 public:
  /// One image, upright and HWC, in host memory from `context`.
  virtual Tensor read_image(const Source& source, const TiffChoice& choice, const DecodeOptions& options,
                            Context& context) const = 0;

  /// The same image, left in its file. `max_pixels` limits only each of its strips or tiles.
  virtual std::unique_ptr<RegionReader> open_image(const Source& source, const TiffChoice& choice,
                                                   const DecodeOptions& options) const = 0;

  /// The pages of full size, with their values as stored: a palette gives its indices, and u32 gives i64. It
  /// is DHW unless there are several channels. A stack of more than `max_values` values is refused unread.
  virtual TiffStack read_stack(const Source& source, Index max_values, Context& context) const = 0;

  /// `image` is dense HWC in host memory, and has passed check_fits_tiff. The file is written atomically.
  virtual void write_image(const std::filesystem::path& file, const Tensor& image) const = 0;

  /// The same for dense DHW or CDHW, as an ImageJ hyperstack.
  virtual void write_stack(const std::filesystem::path& file, const TiffStack& stack) const = 0;

  /// Throws UsageError for a tensor that no TIFF can hold. It sees no data.
  virtual void check_fits_tiff(const Tensor& tensor) const = 0;
};

/// Throws UsageError if this build lacks it.
inline const TiffComponent& tiff_component() { return component<TiffComponent>("tiff", "a TIFF file"); }

}  // namespace foveal
