// Takes inputs from their files to the memory where the first ops want them.
#pragma once

#include "core/pipeline/history.hpp"
#include "core/pipeline/run.hpp"

namespace foveal {

struct Loaded {
  Source source;
  std::string stamp{};            // from before it was read, so that no change goes unseen
  Batches ports{};                // of one sample each
  Index bytes = 0;                // with all that the ops make of it
  std::function<bool()> await{};  // as in Reading; it comes before any use of the data
  std::optional<std::string> problem{};
  bool is_misfit = false;                 // the file is sound, but the pipeline cannot take it
  std::optional<InputRecord> finished{};  // in place of `ports`, if it has been computed and written already
};

/// Reads and uploads one input, through `context`. It launches no kernel, so any thread may call it.
Loaded load(const Plan& plan, Source source, Context& context, bool may_defer = true);

/// Awaits all, and gives those that must be loaded again without deferring.
std::vector<Loaded*> await(std::span<Loaded> loaded);

/// Loads and awaits `sources` on the host's team. It leaves out the last ones once those before have reached
/// the plan's batch_bytes.
std::vector<Loaded> load_on_team(const Plan& plan, std::span<const Source> sources);

/// Inputs that can run together.
struct Joined {
  Batches ports;                    // an argument for Plan::execute
  std::vector<std::size_t> places;  // of its samples, among the loaded

  /// Gives the place that it had.
  std::size_t take_out(const Source& source);
};

/// Takes the samples out of those that have no problem, and are not finished.
std::vector<Joined> join(std::span<Loaded> loaded);

}  // namespace foveal
