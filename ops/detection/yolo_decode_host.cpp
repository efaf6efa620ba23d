// yolo_decode on the host, a strip of one image's entries at a time.
#include <algorithm>

#include "backends/host_loops.hpp"
#include "backends/lines.hpp"
#include "ops/detection/yolo_decode.hpp"

namespace foveal {
namespace {

using Lines = Pack<const float*, 4>;

// `decode(box, i)` is copied, since no store can change a local, which lets the loop vectorise.
template <class Decode>
[[gnu::flatten]] void decode_boxes(Lines lines, int count, float* __restrict to, Decode decode) {
  for (int i = 0; i < count; ++i) {
    const nms::Box box = decode(nms::Box{{lines[0][i], lines[1][i], lines[2][i], lines[3][i]}}, i);
    for (int corner = 0; corner < 4; ++corner) to[Index{i} * 4 + corner] = box[corner];
  }
}

// Gives how many it decoded: a run ends with its level.
int decode_run(const nms::BoxRows& rows, Lines lines, int entry, int count, float* to) {
  if (rows.on_grid) {
    const nms::GridLevel level = rows.level_of(entry);
    count = std::min(count, level.cells - entry);
    decode_boxes(lines, count, to,
                 [=](const nms::Box& box, int i) { return nms::corners_of(level.placed(box, entry + i)); });
  } else if (rows.are_centres) {
    decode_boxes(lines, count, to, [](const nms::Box& box, int) { return nms::corners_of(box); });
  } else {
    decode_boxes(lines, count, to, [](const nms::Box& box, int) { return box; });
  }
  return count;
}

// Each entry's channels are its objectness and then its classes. It reads and writes whole vectors.
template <class Real>
void weigh_scores(const Real* channels, Index pitch, int entries, int classes, Real* __restrict to) {
  constexpr int width = 32 / sizeof(Real);
  if (classes == 1) {
    for (Index i = 0; i < entries; ++i)
      to[i] = nms::weighted_score(channels[i * pitch], channels[i * pitch + 1]);
    return;
  }
  for (int i = 0; i < entries; ++i, channels += pitch, to += classes) {
    for (Index first = 0; first < classes; first += width) {
#pragma GCC unroll 1
      for (Index k = 0; k < width; ++k)
        to[first + k] = nms::weighted_score(channels[0], channels[1 + first + k]);
    }
  }
}

// Its units are strips, by image and entry.
template <class T>
class Strips {
 public:
  Strips(const DecodeTask<T>& task, bool past_cache)
      : task_(task),
        width_(width_for(task.rows)),
        strips_(divide_up(task.rows.entries(), width_)),
        past_cache_(past_cache) {}

  static Index bytes_of(const DecodeTask<T>& task) {
    const Index scores = task.scores == nullptr ? 0 : 2 * Index{sizeof(T)} * task.rows.classes;
    return task.images * task.rows.entries() * (32 + scores);
  }

  Index size() const { return task_.images * strips_; }
  Index bytes() const { return bytes_of(task_); }

  void operator()(Index begin, Index end) const {
    const nms::ScoreRows<T>& rows = task_.rows;
    LineWriter boxes(nullptr, past_cache_);
    LineWriter scores(nullptr, past_cache_);
    for (Index unit = begin; unit < end; ++unit) {
      const int entry = static_cast<int>(unit % strips_) * width_;
      const Strip strip{unit / strips_, entry, std::min(width_, rows.entries() - entry)};
      const Index row = strip.image * rows.entries() + entry;
      if (task_.scores != nullptr) {
        scores.seek(task_.scores + row * rows.classes);
        write_scores(strip, scores);
      }
      boxes.seek(task_.boxes + row * 4);
      write_boxes(strip, boxes);
    }
  }

 private:
  using Real = RealOf<T>;

  struct Strip {
    Index image;
    int entry;  // its first
    int count;
  };

  // Rows of entries stay in the nearest cache. Channels that lie apart need longer runs to be read quickly.
  static int width_for(const nms::ScoreRows<T>& rows) {
    const Index channels = std::max<Index>(rows.classes, rows.strides.entry);
    const Index bytes = rows.scoring == nms::Scoring::plain ? 64 << 10 : 8 << 10;
    const Index width = std::clamp<Index>(bytes / (channels * Index{sizeof(T)}), 1, 512);
    return static_cast<int>(width < 32 ? width : width / 32 * 32);
  }

  void write_boxes(const Strip& strip, LineWriter& writer) const {
    const nms::BoxRows& rows = task_.rows.boxes;
    const nms::RowStrides strides = rows.strides;
    HostScratch scratch;
    T* gathered = scratch.take<T>(4 * Index{width_});
    auto* wide = scratch.take<float>(4 * Index{width_});
    auto* boxes = scratch.take<float>(4 * Index{width_});
    const T* first = static_cast<const T*>(rows.values) + strides.at(strip.image, strip.entry);
    const bool by_channels = strides.channel != 1;
    if (!by_channels) transpose(first, strides.entry, gathered, width_, strip.count, 4);
    Lines lines{};
    for (Index i = 0; i < 4; ++i)
      lines[i] = widened(by_channels ? first + i * strides.channel : gathered + i * width_, wide + i * width_,
                         strip.count);
    for (int done = 0; done < strip.count;) {
      const int run =
          decode_run(rows, lines, strip.entry + done, strip.count - done, boxes + 4 * Index{done});
      for (const float*& line : lines.values) line += run;
      done += run;
    }
    writer.append(boxes, strip.count * Index{sizeof(nms::Box)});
  }

  void write_scores(const Strip& strip, LineWriter& writer) const {
    const nms::ScoreRows<T>& rows = task_.rows;
    const T* first = rows.values + rows.strides.at(strip.image, strip.entry);
    const Index count = Index{strip.count} * rows.classes;
    if (rows.scoring == nms::Scoring::plain && rows.classes == 1)
      return writer.append(first, count * Index{sizeof(T)});
    HostScratch scratch;
    T* scores = scratch.take<T>(count);
    if (rows.scoring == nms::Scoring::plain) {
      constexpr int band = 32 / sizeof(T);  // classes, each of which is a stream
      for (int label = 0; label < rows.classes; label += band) {
        const int start = std::max(std::min(label, rows.classes - band), 0);
        transpose(first + start * rows.strides.channel, rows.strides.channel, scores + start, rows.classes,
                  std::min(band, rows.classes), strip.count);
      }
    } else if (rows.scoring == nms::Scoring::objectness) {
      const Index read = (strip.count - 1) * rows.strides.entry + 1 + rows.classes;
      auto* channels = scratch.take<Real>(read);
      widen_line(first - 1, channels, read);
      if constexpr (std::is_same_v<T, Real>) {
        weigh_scores(channels, rows.strides.entry, strip.count, rows.classes, scores);
      } else {
        auto* wide = scratch.take<Real>(count);
        weigh_scores(channels, rows.strides.entry, strip.count, rows.classes, wide);
        narrow_line(wide, scores, count);
      }
    } else {
      std::fill_n(scores, count, T{});
      for (int i = 0; i < strip.count; ++i) {
        const typename nms::ScoreRows<T>::Entry entry(rows, strip.image, strip.entry + i);
        if (const auto [label, end] = entry.labels(); label < end)
          scores[Index{i} * rows.classes + label] = narrow<T>(entry.score(label));
      }
    }
    writer.append(scores, count * Index{sizeof(T)});
  }

  DecodeTask<T> task_;
  int width_;   // the entries of a strip
  int strips_;  // of one image
  bool past_cache_;
};

}  // namespace

template <class T>
void decode_rows_on_host(const Context& context, std::span<const DecodeTask<T>> tasks) {
  Index bytes = 0;
  for (const DecodeTask<T>& task : tasks) bytes += Strips<T>::bytes_of(task);
  PooledVector<Strips<T>> jobs;
  jobs.reserve(tasks.size());
  for (const DecodeTask<T>& task : tasks) jobs.emplace_back(task, exceeds_cache(bytes));
  for_each_span<Strips<T>>(context, {"foveal::yolo_decode", "strips of entries"}, jobs);
}

template void decode_rows_on_host(const Context&, std::span<const DecodeTask<Half>>);
template void decode_rows_on_host(const Context&, std::span<const DecodeTask<BFloat16>>);
template void decode_rows_on_host(const Context&, std::span<const DecodeTask<float>>);
template void decode_rows_on_host(const Context&, std::span<const DecodeTask<double>>);

}  // namespace foveal
