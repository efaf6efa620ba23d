// What the kernels of standardize are told, and the arithmetic that they share.
//
// There are three launches: tiles are summed, their sums become a mean and a scale, and the values are
// scaled. Tiles depend on the sample's size alone, which fixes the order of every sum.
#pragma once

#include <cmath>
#include <span>

#include "backends/context.hpp"
#include "core/dtype.hpp"

namespace foveal::standardize {

/// Of the distances of values from the first of their kind. So a large mean costs no precision, and equal
/// values have a variance of exactly 0.
struct alignas(16) Sums {
  double distances;
  double squares;

  FOVEAL_FUNCTION void add(Sums other) {
    distances += other.distances;
    squares += other.squares;
  }
};

FOVEAL_FUNCTION void add_distance(double distance, double& distances, double& squares) {
  distances += distance;
  squares = std::fma(distance, distance, squares);
}

struct alignas(16) Scaling {
  double mean;
  double scale;

  FOVEAL_FUNCTION double operator()(double value) const { return (value - mean) * scale; }
};

inline constexpr int tile_columns = 256;

/// `count` runs of `length` values, one after another. In each, `channels` kinds of value take turns, and
/// each kind has its own mean. A run is cut into rows of whole turns, so that a column is of one kind.
struct Runs {
  const void* from;
  void* to;
  DType dtype;
  Index count;
  Index length;
  int channels;
  Sums* sums = nullptr;         // [run][channel][band of `summed_rows`]
  Scaling* scalings = nullptr;  // [run][channel]

  FOVEAL_FUNCTION int width() const { return greater(tile_columns / channels, 1) * channels; }
  Index rows() const { return divide_up<Index>(length, width()); }
  Index kinds() const { return count * channels; }

  /// Enough to make the sums few, and few enough for a small image to occupy a GPU.
  int summed_rows() const { return static_cast<int>(clamped<Index>(rows() / 1024, 32, 256)); }
  Index bands() const { return divide_up<Index>(rows(), summed_rows()); }

  FOVEAL_FUNCTION double first_value(Index run, int channel) const {
    return with_type(dtype, [&](auto zero) {
      return widen<double>(static_cast<const decltype(zero)*>(from)[run * length + channel]);
    });
  }

  FOVEAL_FUNCTION void set_scaling(Index kind, Sums total) const {
    const Index values = length / channels;
    const double mean = total.distances / static_cast<double>(values);
    const double variance = total.squares / static_cast<double>(values) - mean * mean;
    const double scale = variance < HUGE_VAL ? (variance > 0 ? 1 / std::sqrt(variance) : 0) : NAN;
    scalings[kind] = {first_value(kind / channels, static_cast<int>(kind % channels)) + mean, scale};
  }
};

/// Cuts runs into tiles of some rows and up to tile_columns columns.
class Tiles {
 public:
  struct Tile {
    Index run;
    Index band;
    int left;
    int columns;
    Index begin;  // its first value, among those of all runs
    Index end;    // no value of it lies here or beyond
  };

  Tiles(const Runs& runs, int rows)
      : length_(runs.length),
        width_(runs.width()),
        rows_(rows),
        across_(divide_up(width_, tile_columns)),
        bands_(divide_up<Index>(runs.rows(), rows)),
        size_(runs.count * bands_ * across_) {}

  Index size() const { return size_; }
  FOVEAL_FUNCTION int width() const { return width_; }
  FOVEAL_FUNCTION Index bands() const { return bands_; }

  FOVEAL_FUNCTION Tile operator[](Index number) const {
    const Index run = number / across_ / bands_;
    const Index band = number / across_ % bands_;
    const int left = static_cast<int>(number % across_) * tile_columns;
    return {run,
            band,
            left,
            lesser(tile_columns, width_ - left),
            run * length_ + band * rows_ * width_ + left,
            run * length_ + lesser(length_, (band + 1) * rows_ * width_)};
  }

 private:
  Index length_;
  int width_;
  int rows_;
  int across_;
  Index bands_;
  Index size_;
};

/// The rows of a tile that is scaled.
inline constexpr int scaled_rows = 32;

inline constexpr Kernel summing{"foveal::standardize", "sums tiles in f64"};
inline constexpr Kernel finishing{"foveal::standardize", "adds the tiles' sums in a fixed order"};
inline constexpr Kernel scaling{"foveal::standardize", "scales the values"};

void run_on_host(const Context& context, std::span<const Runs> batch);
void run_on_gpu(Context& context, std::span<const Runs> batch);

}  // namespace foveal::standardize
