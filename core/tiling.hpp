// Ops that cut an image into tiles, and ops that join what became of them. A pipeline runs the steps between
// the two in a loop (core/pipeline/tile_loop.hpp).
#pragma once

#include "core/regions.hpp"

namespace foveal {

/// Tiles of one size along an axis. The last is moved back, to end with the image.
struct AxisTiles {
  Index length;  // of the image
  Index size;    // at most `length`
  Index step;    // at least 1; above `size` only if there is one tile

  Index count() const { return length == 0 ? 0 : divide_up(length - size, step) + 1; }
  Index start(Index tile) const { return std::min(tile * step, length - size); }
  Index end(Index tile) const { return start(tile) + size; }
};

/// Tiles are numbered row by row.
struct TileGrid {
  AxisTiles y;
  AxisTiles x;

  Index count() const { return y.count() * x.count(); }
  Window window(Index tile) const {
    return {y.start(tile / x.count()), x.start(tile % x.count()), y.size, x.size};
  }
};

/// A view of `image`, with the geometry of a crop.
inline Sample tile_of(const Sample& image, const Window& window) {
  Sample tile{window_of(image.tensor, window), image.source, image.geometry};
  tile.geometry.add_step('H', image.tensor.extent('H'), 1, static_cast<double>(-window.y));
  tile.geometry.add_step('W', image.tensor.extent('W'), 1, static_cast<double>(-window.x));
  tile.geometry.only_resized = false;
  return tile;
}

/// An Op with one input. Where a Joiner follows, its first output is each tile in turn, and its own `infer`
/// and `run` are not called.
class Splitter {
 public:
  virtual ~Splitter() = default;

  /// Throws UsageError. It sees no data.
  virtual TileGrid grid_for(const Sample& image) const = 0;
};

/// Gathers the results of one image's tiles.
class Joining {
 public:
  virtual ~Joining() = default;

  /// Called for each tile in order, with a dense tensor in host memory.
  virtual void add(const Sample& result) = 0;

  /// In host memory. Throws InputError.
  virtual Sample finish() = 0;
};

/// An Op with one input and one output. Its `infer` sees one tile's result, and may leave lengths to
/// `finish`.
class Joiner {
 public:
  virtual ~Joiner() = default;

  /// `image` is what the splitter was given, and may have no data.
  virtual std::unique_ptr<Joining> start(const Sample& image, const TileGrid& grid) const = 0;
};

}  // namespace foveal
