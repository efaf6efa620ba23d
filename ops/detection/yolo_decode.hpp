// The yolo_decode op, declared here so that its kernel and fusion rules can reach it.
#pragma once

#include "core/prepared.hpp"
#include "ops/detection/nms/score_rows.hpp"

namespace foveal {

class YoloDecode : public ReusableOp {
 public:
  explicit YoloDecode(const Parameters& parameters);

  void infer(Inputs inputs, Outputs outputs) const override;
  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override;

  /// A sample that has passed `infer`, ready for a kernel. T stores its dtype.
  template <class T>
  nms::ScoreRows<T> rows(const Sample& input) const;

 private:
  enum class Format : std::uint8_t { v5, v8, yolox, end2end };

  struct Shape {
    Index images;
    Index entries;
    Index channels;
    Index classes;
    nms::RowStrides strides;
  };
  struct Size {
    Index height;
    Index width;
  };

  Shape shape_of(const Sample& input) const;
  Size grid_size(const Sample& input, Index entries) const;
  Index cells_in(Size size) const;
  Index first_score() const { return format_ == Format::v5 || format_ == Format::yolox ? 5 : 4; }

  Format format_;
  std::string format_name_;
  std::optional<Index> classes_;
  Index masks_;
  std::optional<Size> size_;
  std::vector<Index> strides_;
};

/// Rows, and where their boxes and scores go.
template <class T>
struct DecodeTask {
  nms::ScoreRows<T> rows;
  Index images;
  float* boxes;
  T* scores;  // null to leave them out
};

/// One launch.
template <class T>
void decode_rows_on_gpu(Context& context, std::span<const DecodeTask<T>> tasks);
template <class T>
void decode_rows_on_host(const Context& context, std::span<const DecodeTask<T>> tasks);

}  // namespace foveal
