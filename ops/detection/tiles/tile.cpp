// tile: cuts a large image into tiles of one size.
#include "backends/strided_copy.hpp"
#include "core/error.hpp"
#include "core/registry.hpp"
#include "core/tiling.hpp"
#include "ops/image/parameters.hpp"

namespace foveal {
namespace {

constexpr Index most_tiles = Index{1} << 24;

constexpr const char* details =
    R"(Tiles start every `size - overlap` pixels and go row by row. The last of a row or column is moved back to end with
the image, so nothing is padded, and an image smaller than `size` gives smaller tiles. An image has at most 2^24.

With a `merge_tiles` step after it, each tile is a sample of its own for the steps between, which run on `batch_size`
tiles at a time. A TIFF that no other step reads is then read piece by piece. Without one, the result is all tiles
along a new N axis, and boxes found in them cannot be taken to the source. [tiles.md](tiles.md) tells the rest.)";

Schema schema() {
  Parameter overlap = extent_parameter("overlap",
                                       "the pixels that neighbours share, [H, W] or one number; an object "
                                       "smaller than this is whole in some tile",
                                       0, false);
  overlap.fallback = 0;
  return {.name = "tile",
          .summary = "Cuts a large image into tiles.",
          .details = details,
          .inputs = {{"image", "any dtype, and any layout with H and W but no N"}},
          .outputs = {{"tiles", "the same dtype"},
                      {.name = "starts",
                       .help = "i64 `[N, 2]`: the y and x of each tile's first pixel; not with `merge_tiles`",
                       .optional = true}},
          .parameters = {extent_parameter("size", "[H, W], or one number for both", 1, true), overlap}};
}

class Tile : public Op, public Splitter {
 public:
  explicit Tile(const Parameters& parameters)
      : size_(extent_of(parameters, "size")), overlap_(extent_of(parameters, "overlap")) {
    for (const char axis : {'H', 'W'}) {
      if (overlap_[axis] < size_[axis]) continue;
      throw ParameterError("overlap", "overlap must be less than size, but is {} of {}", overlap_[axis],
                           size_[axis]);
    }
  }

  TileGrid grid_for(const Sample& image) const override {
    const Tensor& tensor = image.tensor;
    if (!tensor.layout.has('H') || !tensor.layout.has('W') || tensor.layout.has('N')) {
      throw UsageError("it takes one image, whose layout has H and W but no N, but {} is {}", image.name(),
                       to_string(tensor));
    }
    const auto along = [&](char axis) {
      const Index length = tensor.extent(axis);
      return AxisTiles{length, std::min(size_[axis], length), size_[axis] - overlap_[axis]};
    };
    const TileGrid grid{along('H'), along('W')};
    if (grid.count() > most_tiles) {
      throw UsageError("{} would give {} tiles, above the limit of {}; raise size, or lower overlap",
                       image.name(), grid.count(), most_tiles);
    }
    return grid;
  }

  void infer(Inputs inputs, Outputs outputs) const override {
    const TileGrid grid = grid_for(inputs[0]);
    const Tensor tile = window_of(inputs[0].tensor, {0, 0, grid.y.size, grid.x.size});
    Dims shape{grid.count()};
    for (const Index length : tile.shape) shape.push_back(length);
    outputs[0].tensor =
        Tensor::describe(tile.dtype, shape, Layout(fmt::format("N{}", tile.layout.letters())));
    if (outputs.size() > 1) outputs[1].tensor = Tensor::describe(DType::i64, {grid.count(), 2});
    for (std::size_t port = 0; port < outputs.size(); ++port) {
      outputs[port].geometry = {.y = {},
                                .x = {},
                                .only_resized = false,
                                .was_read_as_bgr = inputs[0].geometry.was_read_as_bgr,
                                .lost = "it was cut into tiles, and no merge_tiles step joins them",
                                .track = inputs[0].geometry.track};
    }
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    PooledVector<StridedCopy> copies;
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      const TileGrid grid = grid_for(inputs[0][i]);
      for (Index number = 0; number < grid.count(); ++number) {
        const Tensor tile = window_of(inputs[0][i].tensor, grid.window(number));
        copies.push_back({outputs[0][i].tensor.as<std::byte>() + number * tile.bytes(), tile.data, tile.shape,
                          tile.strides});
      }
      if (outputs.size() > 1) store_starts(context, grid, outputs[1][i].tensor);
    }
    copy_strided(context, "foveal::tile", size_of(inputs[0][0].tensor.dtype), copies);
  }

  bool reads_strides() const override { return true; }

 private:
  static void store_starts(Context& context, const TileGrid& grid, const Tensor& to) {
    const Tensor starts = Tensor::allocate(context, Memory::host, to.dtype, to.shape);
    for (Index number = 0; number < grid.count(); ++number) {
      starts.as<Index>()[2 * number] = grid.window(number).y;
      starts.as<Index>()[2 * number + 1] = grid.window(number).x;
    }
    context.copy(to.data, to.memory, starts.data, Memory::host, to.bytes());
    context.wait();
  }

  Extent size_;
  Extent overlap_;
};

const bool registered = register_op<Tile>(schema());

}  // namespace
}  // namespace foveal
