// yolo_box on the host. A strip of one anchor's cells is decoded along its cells, where values lie side by
// side, and transposed while it is in the nearest cache.
#include <algorithm>

#include "backends/host_loops.hpp"
#include "backends/lines.hpp"
#include "ops/detection/yolo_box.hpp"

namespace foveal {
namespace {

template <class Real>
void find_sigmoids(const Real* logits, Real* __restrict to, int count) {
  for (int i = 0; i < count; ++i) to[i] = sigmoid(logits[i]);
}

// These loops take the rule by value: no store can change a local, which lets them vectorise.
template <class Real>
void blend_in(YoloRule<Real> rule, const Real* ious, Real* __restrict confidences, int count) {
  for (int i = 0; i < count; ++i) confidences[i] = rule.blend(confidences[i], ious[i]);
}

template <class Real>
void find_scores(YoloRule<Real> rule, const Real* confidences, const Real* logits, Real* __restrict to,
                 int count) {
  for (int i = 0; i < count; ++i) to[i] = rule.score(confidences[i], logits[i]);
}

template <class Real>
[[gnu::flatten]] void find_boxes(YoloRule<Real> rule, YoloFrame<Real> frame, Divisor columns,
                                 const Real* confidences, Pack<const Real*, 4> logits, int first_cell,
                                 Real* __restrict to, int count) {
  for (int i = 0; i < count; ++i) {
    const Divisor::Result position = columns.divide(first_cell + i);
    const Pack<Real, 4> box =
        rule.box(confidences[i], {{logits[0][i], logits[1][i], logits[2][i], logits[3][i]}},
                 position.quotient, position.remainder, frame);
    for (int corner = 0; corner < 4; ++corner) to[Index{i} * 4 + corner] = box[corner];
  }
}

// Its units are strips, by image, anchor and cell.
template <class T>
class Strips {
 public:
  Strips(const YoloTask<T>& task, bool past_cache)
      : task_(task),
        width_(width_for(task.head)),
        strips_(divide_up(task.head.cells.value(), width_)),
        past_cache_(past_cache) {}

  static Index bytes_of(const YoloHead<T>& head) {
    return head.images * head.entries() * 2 * (head.classes + YoloChannel::first_class) * Index{sizeof(T)};
  }

  Index size() const { return task_.head.images * task_.head.anchor_count * strips_; }
  Index bytes() const { return bytes_of(task_.head); }

  void operator()(Index begin, Index end) const {
    const YoloHead<T>& head = task_.head;
    HostScratch scratch;
    const Index tile = Index{width_} * head.classes;
    const Room room{scratch.take<Real>(width_),
                    scratch.take<Real>(4 * Index{width_}),
                    scratch.take<Real>(4 * Index{width_}),
                    scratch.take<Real>(tile),
                    scratch.take<Real>(tile),
                    scratch.take<T>(tile)};
    LineWriter boxes(nullptr, past_cache_);
    LineWriter scores(nullptr, past_cache_);
    Strip next = locate(begin);
    for (Index unit = begin; unit < end; ++unit) {
      const Strip strip = next;
      next = locate(std::min(unit + 1, end - 1));
      const Index row = head.output_row(strip.image, strip.anchor * head.cells.value() + strip.cell);
      const bool any_kept = decode_confidences(strip, next, room);
      boxes.seek(task_.boxes + row * 4);
      if (any_kept) {
        decode_boxes(strip, next, room);
      } else {
        std::fill_n(room.boxes, 4 * strip.count, Real{0});
      }
      boxes.append(room.boxes, strip.count * Index{4 * sizeof(Real)});
      if (task_.scores == nullptr) continue;
      if (any_kept) decode_scores(strip, next, room);
      scores.seek(task_.scores + row * head.classes);
      store_scores(any_kept, strip.count, room, scores);
    }
  }

 private:
  using Real = RealOf<T>;

  struct Strip {
    Index image;
    int anchor;
    int cell;  // its first
    int count;
    const T* logits;  // of that cell, in the anchor's first channel
  };

  struct Room {
    Real* confidences;
    Real* lines;  // four, for widened logits
    Real* boxes;
    Real* by_class;  // scores, as they are computed
    Real* by_entry;  // transposed
    T* narrowed;     // as they are stored
  };

  // Whole cache lines, and few enough that a strip's scores fit the nearest cache.
  static int width_for(const YoloHead<T>& head) {
    constexpr int line = 64 / sizeof(T);
    constexpr int most_scores = (24 << 10) / sizeof(Real);
    return std::min(std::clamp(most_scores / head.classes / line * line, line, 256), head.cells.value());
  }

  Strip locate(Index unit) const {
    const YoloHead<T>& head = task_.head;
    const Index plane = unit / strips_;
    const Index image = plane / head.anchor_count;
    const auto anchor = static_cast<int>(plane % head.anchor_count);
    const int cell = static_cast<int>(unit % strips_) * width_;
    return {image, anchor, cell, std::min(width_, head.cells.value() - cell),
            head.channels(image, anchor) + cell};
  }

  // No hardware prefetcher follows as many streams as a head has channels, so each read asks for the next
  // strip.
  const Real* read(const Strip& strip, const Strip& next, int channel, Real* line) const {
    const Index offset = Index{channel} * task_.head.cells.value();
    prefetch(next.logits + offset,
             next.count * Index{sizeof(T)} + 63);  // it may start in the middle of a line
    return widened(strip.logits + offset, line, strip.count);
  }

  // Tells whether any entry is kept. Most of a real head's strips have none, and are read no further.
  bool decode_confidences(const Strip& strip, const Strip& next, const Room& room) const {
    const YoloHead<T>& head = task_.head;
    find_sigmoids(read(strip, next, YoloChannel::objectness, room.lines), room.confidences, strip.count);
    if (head.rule.iou_aware) {
      const T* logits = head.iou_channel(strip.image, strip.anchor) + strip.cell;
      find_sigmoids(widened(logits, room.lines, strip.count), room.lines + width_, strip.count);
      blend_in(head.rule, room.lines + width_, room.confidences, strip.count);
    }
    return !std::all_of(room.confidences, room.confidences + strip.count,
                        [&](Real confidence) { return head.rule.drops(confidence); });
  }

  void decode_boxes(const Strip& strip, const Strip& next, const Room& room) const {
    const YoloHead<T>& head = task_.head;
    Pack<const Real*, 4> logits{};
    for (int i = 0; i < 4; ++i) logits[i] = read(strip, next, i, room.lines + Index{i} * width_);
    find_boxes(head.rule, head.frame(strip.image, strip.anchor), head.columns, room.confidences, logits,
               strip.cell, room.boxes, strip.count);
  }

  // A function of its own, on copies, so that the sigmoid's constants stay in registers from class to class.
  [[gnu::flatten, gnu::noinline]] void decode_scores(Strip strip, Strip next, Room room) const {
    const Strips local = *this;
    for (int i = 0; i < local.task_.head.classes; ++i) {
      find_scores(local.task_.head.rule, room.confidences,
                  local.read(strip, next, YoloChannel::first_class + i, room.lines),
                  room.by_class + Index{i} * local.width_, strip.count);
    }
  }

  void store_scores(bool any_kept, int entries, const Room& room, LineWriter& writer) const {
    const int classes = task_.head.classes;
    const Index count = Index{entries} * classes;
    const Real* scores = room.by_entry;
    if (!any_kept) {
      std::fill_n(room.by_entry, count, Real{0});
    } else if (classes == 1) {
      scores = room.by_class;
    } else {
      transpose(room.by_class, width_, room.by_entry, classes, classes, entries);
    }
    if constexpr (std::is_same_v<T, Real>) {
      writer.append(scores, count * Index{sizeof(T)});
    } else {
      narrow_line(scores, room.narrowed, count);
      writer.append(room.narrowed, count * Index{sizeof(T)});
    }
  }

  YoloTask<T> task_;
  int width_;   // the cells of a strip
  int strips_;  // of one anchor
  bool past_cache_;
};

}  // namespace

template <class T>
void decode_yolo_on_host(const Context& context, std::span<const YoloTask<T>> tasks) {
  Index bytes = 0;
  for (const YoloTask<T>& task : tasks) bytes += Strips<T>::bytes_of(task.head);
  PooledVector<Strips<T>> jobs;
  jobs.reserve(tasks.size());
  for (const YoloTask<T>& task : tasks) jobs.emplace_back(task, exceeds_cache(bytes));
  for_each_span<Strips<T>>(context, {"foveal::yolo_box", "strips of cells, transposed in the cache"}, jobs);
}

template void decode_yolo_on_host(const Context&, std::span<const YoloTask<Half>>);
template void decode_yolo_on_host(const Context&, std::span<const YoloTask<BFloat16>>);
template void decode_yolo_on_host(const Context&, std::span<const YoloTask<float>>);
template void decode_yolo_on_host(const Context&, std::span<const YoloTask<double>>);

}  // namespace foveal
