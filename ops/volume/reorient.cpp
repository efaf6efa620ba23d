// reorient: exchanges and reverses a volume's axes, so that they point where the user says.
#include <algorithm>
#include <cctype>
#include <cmath>

#include "backends/strided_copy.hpp"
#include "core/error.hpp"
#include "core/registry.hpp"
#include "ops/volume/track.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {
      .name = "reorient",
      .summary = "Exchanges and reverses a volume's axes, to give it a set anatomical orientation.",
      .details =
          "The letters of `to` say where NIfTI's i, j and k point, as NiBabel's axis codes do. These are W, "
          "H "
          "and D, in that order: with `RAS`, W runs to the right, H to the front and D to the top.\n\n"
          "Nothing is resampled, so an oblique scan stays oblique and takes the nearest orientation. Each "
          "sample is turned according to its own file, and one whose file states no orientation is refused.",
      .inputs = {{"volumes", "from `read_volumes`; any dtype, and any layout with D, H and W"}},
      .outputs = {{"volumes", "the same dtype and layout"}},
      .parameters = {{.name = "to",
                      .kind = Kind::text,
                      .help = "one each of R or L, A or P, and S or I, in any order",
                      .fallback = "RAS"}}};
}

// Where an axis points.
struct Direction {
  int world;  // x, y or z
  bool backwards;
};

// For D, H and W.
using Orientation = std::array<Direction, 3>;

Orientation parse_orientation(const std::string& code) {
  constexpr std::string_view letters = "RLAPSI";
  Orientation orientation{};
  unsigned seen = 0;
  for (int axis = 0; axis < 3 && code.size() == 3; ++axis) {
    const std::size_t found = letters.find(std::toupper(static_cast<unsigned char>(code[column_of(axis)])));
    if (found == std::string_view::npos) break;
    orientation[axis] = {static_cast<int>(found / 2), found % 2 == 1};
    seen |= 1U << found / 2;
  }
  if (seen == 0b111) return orientation;
  throw ParameterError("to", "to has one each of R or L, A or P, and S or I, as in RAS, but is '{}'", code);
}

// The one whose axes' cosines with the volume's have the largest sum.
Orientation nearest_orientation(const Affine& affine) {
  const Spacing spacing = spacing_of(affine);
  std::array<int, 3> worlds{0, 1, 2};
  Orientation nearest{};
  double best = -1;
  do {
    Orientation tried{};
    double sum = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const double cosine = affine[worlds[axis]][column_of(axis)] / spacing[axis];
      tried[axis] = {worlds[axis], cosine < 0};
      sum += std::abs(cosine);
    }
    if (sum > best) std::tie(best, nearest) = std::pair(sum, tried);
  } while (std::ranges::next_permutation(worlds).found);
  return nearest;
}

// For each axis of the result.
struct Turn {
  std::array<int, 3> from;
  std::array<bool, 3> reversed;
};

class Reorient : public Op {
 public:
  explicit Reorient(const Parameters& parameters) : wanted_(parse_orientation(parameters.text("to"))) {}

  void infer(Inputs inputs, Outputs outputs) const override {
    const Turn turn = turn_for(inputs[0]);
    const Tensor view = turned(inputs[0].tensor, turn).first;
    outputs[0].tensor = Tensor::describe(view.dtype, view.shape, view.layout);
    Geometry& geometry = outputs[0].geometry;
    VolumeTrack::exchange_axes(geometry, turn.from);
    for (int axis = 0; axis < 3; ++axis) {
      if (!turn.reversed[axis]) continue;
      const Index length = view.extent(volume_axes[axis]);
      geometry.add_step(volume_axes[axis], length, -1, static_cast<double>(length));
      geometry.only_resized = false;
    }
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    const int element_bytes = size_of(inputs[0][0].tensor.dtype);
    PooledVector<StridedCopy> copies;
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      const auto [view, start] = turned(inputs[0][i].tensor, turn_for(inputs[0][i]));
      copies.push_back({outputs[0][i].tensor.data, view.as<std::byte>() + start * element_bytes, view.shape,
                        view.strides});
    }
    copy_strided(context, "foveal::reorient", element_bytes, copies);
  }

  bool reads_strides() const override { return true; }

 private:
  Turn turn_for(const Sample& sample) const {
    const Placement placement = VolumeTrack::require(sample).placement();
    if (placement.known != Placement::Known::orientation)
      throw UsageError("{} states no orientation: it needs a qform, an sform or an affine", sample.name());
    const Orientation present = nearest_orientation(placement.affine);
    Turn turn{};
    for (int axis = 0; axis < 3; ++axis) {
      const auto* match = std::ranges::find(present, wanted_[axis].world, &Direction::world);
      turn.from[axis] = static_cast<int>(match - present.begin());
      turn.reversed[axis] = match->backwards != wanted_[axis].backwards;
    }
    return turn;
  }

  // The result's shape and strides within the input, and the element at which it starts.
  static std::pair<Tensor, Index> turned(const Tensor& input, const Turn& turn) {
    Tensor view = input;
    Index start = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const int place = input.layout.find(volume_axes[axis]);
      const char from = volume_axes[turn.from[axis]];
      view.shape[place] = input.extent(from);
      view.strides[place] = turn.reversed[axis] ? -input.stride(from) : input.stride(from);
      if (turn.reversed[axis]) start += (input.extent(from) - 1) * input.stride(from);
    }
    return {view, start};
  }

  Orientation wanted_;
};

const bool registered = register_op<Reorient>(schema());

}  // namespace
}  // namespace foveal
