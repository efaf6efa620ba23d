#include "core/pipeline/tile_loop.hpp"

#include <algorithm>
#include <set>

#include "core/dispatcher.hpp"

namespace foveal {
namespace {

bool is_splitter(const Step& step) { return dynamic_cast<const Splitter*>(step.op.get()) != nullptr; }
bool is_joiner(const Step& step) { return dynamic_cast<const Joiner*>(step.op.get()) != nullptr; }

// What follows from a splitter's tiles, up to any joiners.
struct Reach {
  std::vector<int> steps;
  std::set<int> values;
  const Step* joiner = nullptr;
};

Reach reach_of(const Graph& graph, int splitter) {
  const std::vector<int>& tiles = graph.steps[splitter].outputs;
  Reach reach{{}, {tiles.begin(), tiles.end()}};
  for (int number = splitter + 1; number < std::ssize(graph.steps); ++number) {
    const Step& step = graph.steps[number];
    if (std::ranges::none_of(step.inputs, [&](int value) { return reach.values.contains(value); })) continue;
    reach.steps.push_back(number);
    if (is_joiner(step)) {
      reach.joiner = &step;
    } else {
      reach.values.insert(step.outputs.begin(), step.outputs.end());
    }
  }
  return reach;
}

void check_loop(const Graph& graph, const Step& splitter, const Reach& reach) {
  const std::string between = fmt::format("between {} and {}", splitter.name, reach.joiner->name);
  if (splitter.outputs.size() > 1)
    throw UsageError("{}: only its first output can be used {}", splitter.where, between);
  for (const int number : reach.steps) {
    const Step& step = graph.steps[number];
    if (is_splitter(step)) throw UsageError("{}: tiles cannot be cut again {}", step.where, between);
    if (step.writer || (&step == &graph.steps.back() && !is_joiner(step))) {
      throw UsageError(
          "{}: what lies {} is never held for all tiles; to keep it, start from a second {} step", step.where,
          between, splitter.name);
    }
    for (const int value : step.inputs) {
      if (reach.values.contains(value)) continue;
      throw UsageError("{}: it runs on each tile, {}, so it cannot also read '{}', which is not of that tile",
                       step.where, between, graph.value_names[value]);
    }
  }
}

// One run of a loop over a batch of images. Small images share a batch of tiles.
class Pass {
 public:
  Pass(const Group& group, Values& values, FunctionRef<const Group&, Values&> run)
      : group_(group), loop_(*group.loop), values_(values), run_(run) {}

  /// Gives how many tiles it ran.
  Index go(bool only_once) {
    for (const int value : group_.outputs) {
      if (values_[value].empty()) continue;
      throw UsageError("{}: the size of a joined result is not known beforehand, so it takes no output",
                       group_.where);
    }
    const Batch& inputs = values_[group_.inputs[0]];
    images_.reserve(inputs.size());
    for (const Sample& input : inputs) {
      Image& image = images_.emplace_back(&input, loop_.splitter->grid_for(input));
      for (const Joiner* joiner : loop_.joiners) image.joinings.push_back(joiner->start(input, image.grid));
      if (only_once && tiles_run_ > 0) continue;
      blaming(input, [&] { take_tiles(image, only_once); });
    }
    run_waiting_tiles();
    finish_images(images_.size());
    return tiles_run_;
  }

 private:
  struct Image {
    Image(const Sample* input, const TileGrid& tiles) : sample(input), grid(tiles) {}

    const Sample* sample;
    TileGrid grid;
    std::vector<std::unique_ptr<Joining>> joinings;
  };

  static void blaming(const Sample& input, FunctionRef<> body) {
    try {
      body();
    } catch (const LateInputError&) {
      throw;
    } catch (const InputError& error) {
      throw LateInputError(error, input.source);
    }
  }

  void take_tiles(Image& image, bool only_once) {
    const Sample& input = *image.sample;
    const OpenRegions* open = regions_of(input.tensor);
    const std::unique_ptr<RegionReader> file = open == nullptr ? nullptr : (*open)();
    if (file &&
        (file->describe().shape != input.tensor.shape || file->describe().dtype != input.tensor.dtype))
      throw InputError("changed while it was read");
    const Index most = image.grid.count() == 0 ? 0 : tiles_at_once(tile_of(input, image.grid.window(0)));
    for (Index next = 0; next < image.grid.count();) {
      if (!waiting_.empty() &&
          (std::ssize(waiting_) >= most || !batches_with(waiting_[0].tensor, input.tensor))) {
        run_waiting_tiles();
        finish_images(images_.size() - 1);
        if (only_once) return;
      }
      PooledVector<Window> windows;
      Batch tiles;
      for (; next < image.grid.count() && std::ssize(waiting_) + std::ssize(tiles) < most; ++next) {
        windows.push_back(image.grid.window(next));
        tiles.push_back(tile_of(input, windows.back()));
      }
      if (file) {
        allocate_samples(*group_.context, Memory::host, tiles);
        file->read(*group_.context, windows, tiles);
      }
      std::ranges::move(tiles, std::back_inserter(waiting_));
      owners_.resize(waiting_.size(), &image);
    }
  }

  Index tiles_at_once(const Sample& tile) const {
    Values shapes(values_.size());
    shapes[loop_.tiles] = {tile};
    Index bytes = 1 + tile.tensor.bytes();
    for (const Group& group : loop_.groups) {
      try {
        place(infer_outputs(*group.op, select(shapes, group.inputs), group.outputs.size()), group.outputs,
              shapes);
      } catch (const UsageError& error) {
        throw UsageError("{}: {}", group.where, error.what());
      }
      for (const int value : group.outputs)
        bytes += std::min(shapes[value][0].tensor.bytes(), loop_.batch_bytes);
    }
    return std::min(divide_up(loop_.batch_bytes, bytes), loop_.batch_size);
  }

  void run_waiting_tiles() {
    if (waiting_.empty()) return;
    tiles_run_ += std::ssize(waiting_);
    Values values(values_.size());
    values[loop_.tiles].swap(waiting_);
    for (const Group& group : loop_.groups) {
      if (!group.context->is_gpu()) group_.context->wait();  // it may fetch its inputs on another stream
      run_(group, values);
    }
    for (std::size_t port = 0; port < loop_.joined.size(); ++port) {
      const Batch& results = values[loop_.joined[port]];
      Context& mover =
          group_.context->is_gpu() ? *group_.context : choose_context({}, results[0].tensor.memory);
      const Batch on_host = dense_in(mover, Memory::host, results);
      for (std::size_t i = 0; i < on_host.size(); ++i) owners_[i]->joinings[port]->add(on_host[i]);
    }
    owners_.clear();
  }

  void finish_images(std::size_t end) {
    for (; finished_ < end; ++finished_) {
      Image& image = images_[finished_];
      for (std::size_t port = 0; port < image.joinings.size(); ++port)
        blaming(*image.sample,
                [&] { values_[group_.outputs[port]].push_back(image.joinings[port]->finish()); });
      image.joinings.clear();
    }
  }

  const Group& group_;
  const TileLoop& loop_;
  Values& values_;
  FunctionRef<const Group&, Values&> run_;
  PooledVector<Image> images_;
  std::size_t finished_ = 0;
  Batch waiting_;
  PooledVector<Image*> owners_;  // of each waiting tile
  Index tiles_run_ = 0;
};

}  // namespace

std::vector<int> loops_of(const Graph& graph) {
  std::vector<int> loops(graph.steps.size(), -1);
  for (int number = 0; number < std::ssize(graph.steps); ++number) {
    const Step& step = graph.steps[number];
    if (is_joiner(step) && loops[number] < 0)
      throw UsageError("{}: its input does not come from a step that cuts an image into tiles", step.where);
    if (!is_splitter(step)) continue;
    const Reach reach = reach_of(graph, number);
    if (reach.joiner == nullptr) continue;
    check_loop(graph, step, reach);
    loops[number] = number;
    for (const int inner : reach.steps) loops[inner] = number;
  }
  return loops;
}

void run_tile_loop(const Group& group, Values& values) {
  const auto run = [](const Group& inner, Values& tiles) { run_group(inner, tiles); };
  Pass(group, values, run).go(false);
}

Index try_tile_loop(const Group& group, Values& values, FunctionRef<const Group&, Values&> run) {
  return Pass(group, values, run).go(true);
}

}  // namespace foveal
