#include "core/pipeline/loading.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/pipeline/coarse.hpp"
#include "core/pipeline/input_stamp.hpp"
#include "core/reading.hpp"

namespace foveal {
namespace {

bool is_read_on_gpu(const Plan& plan, int value) {
  return std::ranges::any_of(plan.groups(), [&](const Group& group) {
    return group.context->is_gpu() && std::ranges::contains(group.inputs, value);
  });
}

void upload(const Plan& plan, Batches& ports, Context& context) {
  for (std::size_t port = 0; port < ports.size(); ++port) {
    const Tensor& tensor = ports[port][0].tensor;
    if (tensor.memory == Memory::host && tensor.data != nullptr && tensor.is_dense() &&
        is_read_on_gpu(plan, plan.graph().sources[port]))
      ports[port] = dense_in(context, Memory::device, ports[port]);
  }
}

}  // namespace

Loaded load(const Plan& plan, Source source, Context& context, bool may_defer) {
  Loaded loaded{std::move(source)};
  loaded.stamp = version_of(*plan.graph().steps.front().reader, loaded.source);
  try {
    Reading reading{
        [&](const auto& full, const auto& coarse) { return may_coarsen(plan, loaded.source, full, coarse); }};
    reading.may_defer = may_defer;
    loaded.ports = plan.read(loaded.source, context, reading);
    loaded.await = std::move(reading.await);  // also for a misfit, whose memory is held until then
    loaded.bytes = plan.bytes_for(loaded.ports);
    if (context.is_gpu()) upload(plan, loaded.ports, context);
  } catch (const InputError& error) {
    loaded.problem = error.what();
  } catch (const UsageError& error) {
    loaded.problem = error.what();
    loaded.is_misfit = true;
    if (!loaded.await) loaded.ports.clear();
    for (const Batch& port : loaded.ports) loaded.bytes += port[0].tensor.bytes();
  }
  return loaded;
}

std::vector<Loaded*> await(std::span<Loaded> loaded) {
  std::vector<Loaded*> again;
  for (Loaded& input : loaded) {
    if (input.await && !std::exchange(input.await, {})()) again.push_back(&input);
  }
  return again;
}

std::vector<Loaded> load_on_team(const Plan& plan, std::span<const Source> sources) {
  plan.context().wait();  // a decoder may write to its pooled memory from another stream
  std::vector<Loaded> loaded(sources.size());
  std::atomic<std::size_t> taken = 0;
  std::atomic<Index> bytes = 0;
  plan.context().run_tasks({"foveal::read", "one task a file"}, std::ssize(sources), [&](Index /*task*/) {
    if (bytes >= plan.batch_bytes()) return;
    const std::size_t i = taken++;
    loaded[i] = load(plan, sources[i], plan.context());
    bytes += loaded[i].bytes;
  });
  loaded.resize(taken);
  if (const std::vector<Loaded*> again = await(loaded); !again.empty()) {
    plan.context().run_tasks({"foveal::read", "one task a file"}, std::ssize(again), [&](Index i) {
      *again[i] = load(plan, again[i]->source, plan.context(), false);
    });
  }
  return loaded;
}

std::size_t Joined::take_out(const Source& source) {
  const auto sample = std::ranges::find(ports[0], source.name, &Sample::name) - ports[0].begin();
  const std::size_t place = places.at(sample);
  places.erase(places.begin() + sample);
  for (Batch& batch : ports) batch.erase(batch.begin() + sample);
  return place;
}

std::vector<Joined> join(std::span<Loaded> loaded) {
  const auto alike = [](const Batch& a, const Batch& b) { return batches_with(a[0].tensor, b[0].tensor); };
  std::vector<Joined> batches;
  for (std::size_t place = 0; place < loaded.size(); ++place) {
    Batches ports = std::move(loaded[place].ports);
    if (loaded[place].problem || loaded[place].finished) continue;
    auto batch = std::ranges::find_if(
        batches, [&](const Joined& other) { return std::ranges::equal(other.ports, ports, alike); });
    if (batch == batches.end()) batch = batches.insert(batch, {Batches(ports.size()), {}});
    for (std::size_t port = 0; port < ports.size(); ++port)
      batch->ports[port].push_back(std::move(ports[port][0]));
    batch->places.push_back(place);
  }
  return batches;
}

std::vector<Batches> read_batches(const Plan& plan, std::span<const Source> sources,
                                  FunctionRef<const Failure&, bool> on_failure) {
  std::vector<Loaded> loaded = load_on_team(plan, sources);
  for (const Loaded& input : loaded) {
    if (input.problem) on_failure({input.source.name, *input.problem}, input.is_misfit);
  }
  std::vector<Batches> batches;
  for (Joined& batch : join(loaded)) batches.push_back(std::move(batch.ports));
  return batches;
}

}  // namespace foveal
