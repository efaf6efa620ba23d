// The steps from a splitter to its joiners (core/tiling.hpp), as one group that loops over batches of tiles.
#pragma once

#include "core/error.hpp"
#include "core/pipeline/graph.hpp"
#include "core/pipeline/group.hpp"
#include "core/tiling.hpp"

namespace foveal {

/// An input turned out to be unreadable while its batch was being computed.
class LateInputError : public InputError {
 public:
  LateInputError(const InputError& cause, std::shared_ptr<const Source> source)
      : InputError(cause), source_(std::move(source)) {}

  /// Null for an array that a program passed in.
  const std::shared_ptr<const Source>& source() const { return source_; }

 private:
  std::shared_ptr<const Source> source_;
};

struct TileLoop {
  const Splitter* splitter;
  int tiles;  // the value that holds them
  Index batch_size;
  Index batch_bytes;
  std::vector<Group> groups{};
  std::vector<const Joiner*> joiners{};  // one for each output of the loop's group
  std::vector<int> joined{};             // the value that each of those takes
};

/// For each step, the number of the splitter whose loop it is in, or -1. Throws UsageError for a step that
/// cannot be in a loop and reads tiles, and for a joiner without a loop.
std::vector<int> loops_of(const Graph& graph);

/// Sets the outputs of `group`, which has a loop. They are in host memory. Throws LateInputError.
void run_tile_loop(const Group& group, Values& values);

/// The same for the first batch of tiles alone, as if no others had any results. `run` stands in for
/// run_group. Gives how many tiles that was.
Index try_tile_loop(const Group& group, Values& values, FunctionRef<const Group&, Values&> run);

}  // namespace foveal
