// The parameters that max_pool and avg_pool share, and the shapes that follow from them.
#pragma once

#include "core/op.hpp"
#include "ops/pooling/plan.hpp"

namespace foveal::pooling {

class WindowParameters {
 public:
  /// The schema's entries for these parameters, followed by `others`.
  static std::vector<Parameter> schema(const std::vector<Parameter>& others);

  /// The reference text on them.
  static std::string details();

  explicit WindowParameters(const Parameters& parameters);

  /// A plan without pointers. Throws UsageError if the windows do not fit `input`.
  Plan plan(const Tensor& input) const;

  /// Gives `output` the pooled shape and geometry.
  void describe(const Tensor& input, DType dtype, Sample& output) const;

 private:
  enum class Padding : std::uint8_t { given, same_upper, same_lower };

  Axis axis(Index length, int number, int count) const;

  std::vector<Index> kernel_;  // empty for a global window
  std::vector<Index> stride_;
  std::vector<Index> dilation_;
  std::vector<Index> pad_;
  Padding padding_ = Padding::given;
  bool ceil_mode_;
};

}  // namespace foveal::pooling
