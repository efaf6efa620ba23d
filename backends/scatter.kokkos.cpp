#include "backends/scatter.hpp"

#include <cstring>

#include "backends/gpu_loops.hpp"
#include "backends/pack.hpp"

namespace foveal {
namespace {

// The axes longer than 1, the finest stride first.
Dims finest_first(const Dims& shape, const Dims& strides) {
  Dims axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] <= 1) continue;
    axes.push_back(axis);
    for (int i = axes.size() - 1; i > 0 && std::abs(strides[axis]) < std::abs(strides[axes[i - 1]]); --i)
      std::swap(axes[i], axes[i - 1]);
  }
  return axes;
}

// An item is a grain of up to 16 bytes. Neighbouring items are written near each other.
struct Grains {
  struct Axis {
    Index length;
    Index to_stride;  // in bytes
    Index from_stride;
  };

  std::byte* to;
  const std::byte* from;
  Index all_bytes;
  int grain;
  int rank = 0;
  Axis axes[max_rank]{};  // the finest first

  Grains(const Scatter& given, int element_bytes)
      : to(static_cast<std::byte*>(given.to)),
        from(static_cast<const std::byte*>(given.from)),
        all_bytes(given.shape.product() * element_bytes),
        grain(element_bytes) {
    for (const Index number : finest_first(given.shape, given.strides)) {
      const Axis axis{given.shape[number], given.strides[number] * grain,
                      Dims(given.shape.begin() + number + 1, given.shape.end()).product() * grain};
      Axis& finer = axes[greater(rank - 1, 0)];
      if (rank > 0 && axis.to_stride == finer.length * finer.to_stride &&
          axis.from_stride == finer.length * finer.from_stride) {
        finer.length *= axis.length;
      } else {
        axes[rank++] = axis;
      }
    }
    if (rank == 0) axes[rank++] = {1, grain, grain};
    if (!has_runs()) return;
    const Index run_bytes = axes[0].length * grain;
    Index bits = run_bytes | misalignment(to, pack_bytes) | misalignment(from, pack_bytes) | pack_bytes;
    for (int i = 1; i < rank; ++i) bits |= axes[i].to_stride | axes[i].from_stride;
    grain = static_cast<int>(bits & -bits);
    axes[0] = {run_bytes / grain, grain, grain};
  }

  bool has_runs() const { return axes[0].to_stride == grain && axes[0].from_stride == grain; }
  Index size() const { return all_bytes / grain; }
  Index bytes() const { return 2 * all_bytes; }

  struct Place {
    std::byte* to;
    const std::byte* from;
  };

  FOVEAL_FUNCTION Place locate(Index item) const {
    Place place{to, from};
    FOVEAL_UNROLL
    for (int i = 0; i < max_rank; ++i) {
      if (i >= rank) continue;
      const Index position = i == rank - 1 ? item : item % axes[i].length;
      if (i < rank - 1) item /= axes[i].length;
      place.to += position * axes[i].to_stride;
      place.from += position * axes[i].from_stride;
    }
    return place;
  }

  template <int Bytes = pack_bytes>
  FOVEAL_FUNCTION void move(const Place& place) const {
    if (grain == Bytes) return store_pack(place.to, load_pack<Bytes>(place.from));
    if constexpr (Bytes > 1) move<Bytes / 2>(place);
  }

  FOVEAL_FUNCTION void operator()(Index item) const { move(locate(item)); }

  void operator()(Index begin, Index end) const {
    const Axis along = axes[0];
    while (begin < end) {
      const Place first = locate(begin);
      const Index count = lesser(end - begin, along.length - begin % along.length);
      if (has_runs()) {
        std::memcpy(first.to, first.from, count * grain);
      } else {
        for (Index i = 0; i < count; ++i)
          move({first.to + i * along.to_stride, first.from + i * along.from_stride});
      }
      begin += count;
    }
  }
};

}  // namespace

bool keeps_elements_apart(const Dims& shape, const Dims& strides) {
  Index span = 1;
  for (const Index axis : finest_first(shape, strides)) {
    if (std::abs(strides[axis]) < span) return shape.product() == 0;
    span += (shape[axis] - 1) * std::abs(strides[axis]);
  }
  return true;
}

void scatter(Context& context, int element_bytes, std::span<const Scatter> scatters) {
  PooledVector<Grains> jobs;
  jobs.reserve(scatters.size());
  for (const Scatter& given : scatters) {
    if (given.shape.product() > 0) jobs.emplace_back(given, element_bytes);
  }
  for_each_item<Grains>(context, {"foveal::scatter", "the caller's output is not dense"}, jobs);
}

}  // namespace foveal
