#include "core/pipeline/group.hpp"

#include <algorithm>
#include <ranges>

#include "backends/region.hpp"
#include "core/dispatcher.hpp"
#include "core/pipeline/tile_loop.hpp"

namespace foveal {

Batches select(const Values& values, std::span<const int> numbers) {
  Batches batches;
  batches.reserve(numbers.size());
  for (const int number : numbers) batches.push_back(values[number]);
  return batches;
}

void place(Batches batches, std::span<const int> numbers, Values& values) {
  for (std::size_t i = 0; i < numbers.size(); ++i) values[numbers[i]] = std::move(batches[i]);
}

void run_group(const Group& group, Values& values) {
  const Region region(group.name);
  if (group.loop) {
    run_tile_loop(group, values);
  } else {
    Batches outputs = select(values, group.outputs);
    try {
      run_op(*group.op, *group.context, select(values, group.inputs), outputs);
    } catch (const UsageError& error) {
      throw UsageError("{}: {}", group.where, error.what());
    }
    place(std::move(outputs), group.outputs, values);
  }
  for (const int value : group.released) values[value].clear();
}

void plan_releases(std::vector<Group>& groups, std::vector<int> kept) {
  for (Group& group : std::views::reverse(groups)) {
    for (const std::vector<int>* values : {&group.inputs, &group.outputs}) {
      for (const int value : *values) {
        if (std::ranges::contains(kept, value)) continue;
        group.released.push_back(value);
        kept.push_back(value);
      }
    }
  }
}

}  // namespace foveal
