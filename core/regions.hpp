// Images that stay in their files, to be read a few rectangles at a time.
#pragma once

#include <functional>

#include "core/batch.hpp"

namespace foveal {

/// A rectangle of pixels.
struct Window {
  Index y;
  Index x;
  Index height;
  Index width;

  friend bool operator==(const Window&, const Window&) = default;
};

/// An open image. It may keep what it has decoded for the next call.
class RegionReader {
 public:
  virtual ~RegionReader() = default;

  /// The whole image, without data.
  virtual Tensor describe() const = 0;

  /// Fills each of `regions`, dense in host memory, from its window, which lies within the image. It works on
  /// the host's threads. Throws InputError.
  virtual void read(const Context& context, std::span<const Window> windows, const Batch& regions) = 0;
};

/// Throws InputError.
using OpenRegions = std::function<std::unique_ptr<RegionReader>()>;

/// A tensor without data, whose `owner` holds `open`. The file is closed until its turn comes.
Tensor unread_image(const OpenRegions& open);

/// Null unless the tensor came from unread_image.
const OpenRegions* regions_of(const Tensor& tensor);

/// A view of part of a tensor that has H and W. It has data if `image` has.
Tensor window_of(const Tensor& image, const Window& window);

}  // namespace foveal
