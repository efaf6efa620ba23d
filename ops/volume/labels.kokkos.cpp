// labels: a scan's label map, on the grid that the scan now has.
#include <algorithm>
#include <cstring>

#include "backends/gpu_loops.hpp"
#include "backends/pack.hpp"
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/volume/track.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {
      .name = "labels",
      .summary = "Gives a scan's label map, on the grid that the scan has at this point.",
      .details =
          "The map that `read_volumes` paired with the scan follows every flip, crop, pad, resize, pooling "
          "and reorientation of it, random ones included, in one pass. However often the scan was resized or "
          "pooled, a voxel takes the file's label that is nearest to its centre. Steps on intensities have "
          "no effect.\n\n"
          "The result overlays the scan. A later `resize` of it is always `nearest`, and a step that would "
          "change or pool its values is refused.",
      .inputs = {{"volumes", "a scan that was read with `labels`, after any steps"}},
      .outputs = {{"labels", "the map's dtype and channels; the scan's size and order of axes"}},
      .parameters = {{.name = "fill",
                      .kind = Kind::integer,
                      .help = "the label where the scan was padded",
                      .fallback = 0}}};
}

constexpr int most_axes = 4;

// A label's offset in the map is the sum of one table entry for each axis. An entry is -1 in a pad.
template <class Bits>
struct Gather {
  static constexpr int lanes = pack_bytes / sizeof(Bits);

  const Bits* from;
  Bits* to;
  const Index* tables;  // of all axes, end to end
  Index lengths[most_axes];
  Bits fill;

  FOVEAL_FUNCTION Index row_items() const { return divide_up<Index>(lengths[3], lanes); }
  Index size() const { return lengths[0] * lengths[1] * lengths[2] * row_items(); }
  Index bytes() const { return 2 * size() * pack_bytes; }

  /// One GPU thread's share.
  FOVEAL_FUNCTION void operator()(Index item) const {
    const Index row = item / row_items();
    const Index first = (item - row * row_items()) * lanes;
    if (first + lanes > lengths[3]) return gather(row, first, lengths[3]);
    const Index start = start_of(row);
    Pack<Bits, lanes> labels;
    FOVEAL_UNROLL
    for (int i = 0; i < lanes; ++i) labels[i] = label(start, first + i);
    store_values(to + row * lengths[3] + first, labels);
  }

  /// One host thread's share.
  void operator()(Index begin, Index end) const {
    const Gather job = *this;  // no store can change a local
    const Index items = row_items();
    for (Index row = begin / items; row * items < end; ++row) {
      job.gather(row, greater<Index>(begin - row * items, 0) * lanes,
                 lesser((end - row * items) * lanes, lengths[3]));
    }
  }

 private:
  FOVEAL_FUNCTION Index start_of(Index row) const {
    const Index plane = row / lengths[2];
    const Index block = plane / lengths[1];
    const Index a = tables[block];
    const Index b = tables[lengths[0] + plane - block * lengths[1]];
    const Index c = tables[lengths[0] + lengths[1] + row - plane * lengths[2]];
    return (a | b | c) < 0 ? -1 : a + b + c;
  }

  FOVEAL_FUNCTION Bits label(Index start, Index column) const {
    const Index offset = tables[lengths[0] + lengths[1] + lengths[2] + column];
    return (start | offset) < 0 ? fill : from[start + offset];
  }

  FOVEAL_FUNCTION void gather(Index row, Index first, Index end) const {
    const Index start = start_of(row);
    for (Index column = first; column < end; ++column) to[row * lengths[3] + column] = label(start, column);
  }
};

// Its letters without N, and with a C in front if it has none.
Layout four_axes(const Layout& layout) {
  std::array<char, most_axes> letters{'C'};
  const std::string_view given = layout.letters();
  std::remove_copy(given.begin(), given.end(), letters.begin() + (layout.has('C') ? 0 : 1), 'N');
  return Layout({letters.data(), letters.size()});
}

void append_tables(const Sample& output, const Tensor& map, PooledVector<Index>& tables) {
  const VolumeTrack& track = *VolumeTrack::of(output.geometry);
  const Layout layout = four_axes(output.tensor.layout);
  for (const char letter : layout.letters()) {
    const Index length = output.tensor.extent(letter);
    if (letter == 'C') {
      for (Index channel = 0; channel < length; ++channel) tables.push_back(channel * map.stride('C'));
      continue;
    }
    tables.resize(tables.size() + length);
    const std::span<Index> table = std::span(tables).last(length);
    const auto axis = static_cast<int>(volume_axes.find(letter));
    track.find_source_indices(axis, table);
    const Index stride = map.stride(volume_axes[track.source_axis(axis)]);
    for (Index& entry : table) entry = entry < 0 ? -1 : entry * stride;
  }
}

class Labels : public Op {
 public:
  explicit Labels(const Parameters& parameters) : fill_(static_cast<double>(parameters.integer("fill"))) {}

  void infer(Inputs inputs, Outputs outputs) const override {
    const Tensor& scan = inputs[0].tensor;
    const VolumeTrack& track = VolumeTrack::require(inputs[0]);
    if (!track.origin().map) throw UsageError("the scan has no label map; give read_volumes its `labels`");
    const Tensor& map = *track.origin().map;
    if (round_to(map.dtype, fill_) != fill_) {
      throw UsageError("fill is {}, which the {} map of {} cannot hold", fill_, name_of(map.dtype),
                       inputs[0].name());
    }
    std::string letters;
    Dims shape;
    const Layout order = four_axes(scan.layout);
    for (const char letter : order.letters()) {
      if (!map.layout.has(letter)) continue;
      letters += letter;
      shape.push_back((letter == 'C' ? map : scan).extent(letter));
    }
    outputs[0].tensor = Tensor::describe(map.dtype, shape, Layout(letters));
    outputs[0].geometry.track = track.as_label_map(fill_);
  }

  void run(Context& context, std::span<const Batch> /*inputs*/,
           std::span<const Batch> outputs) const override {
    Batch maps;
    for (const Sample& output : outputs[0]) {
      maps.push_back({*VolumeTrack::of(output.geometry)->origin().map});
      if (batches_with(maps[0].tensor, maps.back().tensor)) continue;
      throw UsageError("a batch's maps need one dtype and channel count, but are {} and {}",
                       to_string(maps[0].tensor), to_string(maps.back().tensor));
    }
    maps = dense_in(context, context.memory(), maps);
    switch (size_of(maps[0].tensor.dtype)) {
      case 1: return gather<std::uint8_t>(context, maps, outputs[0]);
      case 2: return gather<std::uint16_t>(context, maps, outputs[0]);
      case 4: return gather<std::uint32_t>(context, maps, outputs[0]);
      default: return gather<std::uint64_t>(context, maps, outputs[0]);
    }
  }

  bool reads_strides() const override { return true; }

 private:
  template <class Bits>
  void gather(Context& context, const Batch& maps, const Batch& outputs) const {
    Bits fill = 0;
    with_type(maps[0].tensor.dtype, [&]<class T>(T) {
      const T value = narrow<T>(fill_);
      std::memcpy(&fill, &value, lesser(sizeof fill, sizeof value));
    });
    PooledVector<Index> tables;
    for (std::size_t i = 0; i < maps.size(); ++i) append_tables(outputs[i], maps[i].tensor, tables);
    const Index* next = context.stage(std::span<const Index>(tables));
    PooledVector<Gather<Bits>> jobs;
    for (std::size_t i = 0; i < maps.size(); ++i) {
      const Tensor& output = outputs[i].tensor;
      const Layout layout = four_axes(output.layout);
      Gather<Bits> job{maps[i].tensor.as<Bits>(), output.as<Bits>(), next, {}, fill};
      for (int axis = 0; axis < most_axes; ++axis) next += job.lengths[axis] = output.extent(layout[axis]);
      jobs.push_back(job);
    }
    for_each_item<Gather<Bits>>(context, {"foveal::labels", "each label is found through a table an axis"},
                                jobs);
  }

  double fill_;
};

const bool registered = register_op<Labels>(schema());

}  // namespace
}  // namespace foveal
