// NMS on the host: one thread takes an image from its scores to its detections.
#include "backends/host_loops.hpp"
#include "ops/detection/nms/host_collect.hpp"

namespace foveal::nms {
namespace {

// The kept boxes of each group, in blocks that one round of SIMD tests.
class KeptBoxes {
 public:
  void reset(int groups) {
    blocks_.clear();
    newest_.assign(groups, -1);
  }

  bool remove(const Rule& rule, int group, const Box& box) const {
    for (int at = newest_[group]; at >= 0; at = blocks_[at].older) {
      const auto& corners = blocks_[at].corners;
      int removers = 0;
#pragma GCC unroll 1
      for (int i = 0; i < Block::width; ++i)
        removers += rule.removes({{corners[0][i], corners[1][i], corners[2][i], corners[3][i]}}, box) ? 1 : 0;
      if (removers > 0) return true;
    }
    return false;
  }

  void add(int group, const Box& box) {
    int& at = newest_[group];
    if (at < 0 || blocks_[at].count == Block::width) {
      blocks_.push_back({.older = at});
      at = static_cast<int>(blocks_.size()) - 1;
    }
    Block& block = blocks_[at];
    for (int corner = 0; corner < 4; ++corner) block.corners[corner][block.count] = box[corner];
    ++block.count;
  }

 private:
  struct Block {
    static constexpr int width = 8;
    float corners[4][width]{};  // an unused place is a box without area, which removes nothing
    int count = 0;
    int older;
  };

  std::vector<Block> blocks_;
  std::vector<int> newest_;
};

// Each thread keeps its own, so a warm call allocates nothing.
struct Workspace {
  Candidates candidates;
  KeptBoxes kept;
  std::vector<int> kept_of_class;
};

Workspace& own_workspace() {
  thread_local Workspace workspace;
  return workspace;
}

// `find_boxes(keys, boxes)` decodes several boxes at once, which lets their loads and arithmetic overlap.
void select(const Rule& rule, const Output& output, Index image, Workspace& workspace,
            FunctionRef<std::span<const Key>, Box*> find_boxes) {
  auto& [candidates, kept, kept_of_class] = workspace;
  kept.reset(rule.group_of(output.classes.value() - 1) + 1);
  kept_of_class.assign(output.classes.value(), 0);
  int listed = 0;
  bool was_cut = false;
  while (!(was_cut && listed == output.capacity)) {
    const std::span<const Key> keys = candidates.next();
    if (keys.empty()) break;
    Box boxes[Candidates::most_at_once];
    find_boxes(keys, boxes);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const int label = output.label_of(keys[i]);
      if (rule.is_closed(kept_of_class[label]) || kept.remove(rule, rule.group_of(label), boxes[i])) continue;
      kept.add(rule.group_of(label), boxes[i]);
      if (kept_of_class[label]++ < rule.max_per_class && listed < output.capacity) {
        output.write(image, listed++, keys[i], boxes[i]);
      } else {
        was_cut = true;
      }
    }
  }
  output.close(image, listed, was_cut);
}

template <class Source>
struct HostImages {
  const Task<Source>* task;
  Rule rule;

  Index size() const { return task->output.images; }
  Index bytes() const {
    return size() * task->output.entries * (task->output.classes.value() * Index{sizeof(float)} + 64);
  }

  void operator()(Index begin, Index end) const {
    Workspace& workspace = own_workspace();
    for (Index image = begin; image < end; ++image) {
      workspace.candidates.reset(rule, task->output);
      for (const Source& source : task->sources) collect(source, rule, image, workspace.candidates);
      workspace.candidates.close();
      select(rule, task->output, image, workspace,
             [&](std::span<const Key> keys, Box* boxes) { find_boxes(image, keys, boxes); });
    }
  }

  [[gnu::flatten]] void find_boxes(Index image, std::span<const Key> keys, Box* __restrict boxes) const {
    if constexpr (requires { task->sources[0].boxes; }) {
      for (const Key key : keys) prefetch_box(task->sources[0], image, task->output.box_of(key));
    }
    for (const Key key : keys) {
      const int box = task->output.box_of(key);
      const Source* source = task->sources.data();
      for (const Source& later : std::span(task->sources).subspan(1))
        source += box >= later.first_entry() ? 1 : 0;
      *boxes++ = upright(typename Source::Entry(*source, image, box - source->first_entry()).box());
    }
  }
};

}  // namespace

template <class Source>
void run_on_host(const Context& context, const Rule& rule, Tasks<Source> tasks) {
  PooledVector<HostImages<Source>> jobs;
  jobs.reserve(tasks.size());
  for (const Task<Source>& task : tasks) jobs.push_back({&task, rule});
  for_each_span<HostImages<Source>>(context, {"foveal::nms", "one task an image"}, jobs);
}

#define FOVEAL_INSTANTIATE(Source) template void run_on_host(const Context&, const Rule&, Tasks<Source>);
FOVEAL_FOR_NMS_SOURCES(FOVEAL_INSTANTIATE)

}  // namespace foveal::nms
