// channel_mix: multiplies each pixel's channels by a matrix, as colour correction and spectral unmixing do.
#include <algorithm>

#include "backends/gemm.hpp"
#include "core/dispatcher.hpp"
#include "core/error.hpp"
#include "ops/image/image_op.hpp"
#include "ops/image/mix/job.hpp"
#include "ops/image/parameters.hpp"
#include "ops/volume/track.hpp"

namespace foveal::mix {
namespace {

// A matrix with so many entries goes through GEMM. The direct kernel keeps up for much longer on the host.
constexpr std::size_t many_on_gpu = 128;
constexpr std::size_t many_on_host = std::size_t{256} * 256;

Schema schema() {
  return {
      .name = "channel_mix",
      .summary = "Multiplies each pixel's channels by a matrix, and adds an offset.",
      .details =
          "Output channel i is offset[i] plus the sum of matrix[i][j] times input channel j. It computes in "
          "f32, and in f64 for i32, i64 and f64. In f32, a matrix of at least 128 entries on a GPU, or "
          "65,536 on "
          "the host, goes through Kokkos Kernels' GEMM, if the build has it.",
      .inputs = {{"input", "any dtype, and any layout with C"}},
      .outputs = image_output("a channel for each row; floats keep their dtype, and integers give f32"),
      .parameters = {{.name = "matrix",
                      .kind = Kind::real,
                      .nesting = Nesting::list_of_lists,
                      .help = "a row for each output channel, with a weight for each input channel",
                      .required = true},
                     {.name = "offset",
                      .kind = Kind::real,
                      .nesting = Nesting::list,
                      .help = "one value, or one a row",
                      .fallback = 0}}};
}

// What GEMM lacks: other dtypes than f32, and the offset.
class Shift : public ImageOp {
 public:
  Shift(std::span<const double> shift, DType to) : shift_(shift), to_(to) {}

  void apply(ImageBuilder& image) const override {
    const double one = 1;
    image.compute(shift_, {&one, 1}, to_);
  }

  ImageTraits traits() const override { return {.changes_values = true, .moves_values = false}; }

 private:
  std::span<const double> shift_;
  DType to_;
};

PooledVector<Job> jobs_of(const Batch& inputs, const Batch& outputs) {
  PooledVector<Job> jobs;
  jobs.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i].tensor;
    if (input.size() == 0) continue;
    const Index outer = Dims(input.shape.begin(), input.shape.begin() + input.layout.find('C')).product();
    jobs.push_back({input.data, outputs[i].tensor.data, outer, input.size() / outer / input.extent('C')});
  }
  return jobs;
}

class ChannelMix : public ReusableOp {
 public:
  explicit ChannelMix(const Parameters& parameters) : shift_(per_channel(parameters, "offset")) {
    const Value::List& rows = parameters.list("matrix");
    outputs_ = static_cast<int>(rows.size());
    inputs_ = rows.empty() ? 0 : static_cast<int>(rows[0].as<Value::List>().size());
    if (inputs_ == 0) throw ParameterError("matrix", "matrix needs at least one row and one column");
    if (shift_.size() > 1 && shift_.size() != rows.size())
      throw ParameterError("offset", "offset has {} values, but matrix has {} rows", shift_.size(), outputs_);

    doubles_.resize(round_up<Index>(outputs_, block_outputs) * (inputs_ + 1));
    transposed_.resize(Index{inputs_} * outputs_);
    for (Index output = 0; output < outputs_; ++output) {
      const auto& row = rows[output].as<Value::List>();
      if (std::ssize(row) != inputs_) {
        throw ParameterError("matrix", "row 1 of matrix has {} values, but row {} has {}", inputs_,
                             output + 1, row.size());
      }
      double* column =
          &doubles_[output / block_outputs * block_outputs * (inputs_ + 1) + output % block_outputs];
      column[0] = shift_[output % std::ssize(shift_)];
      for (Index input = 0; input < inputs_; ++input) {
        const double weight = column[(input + 1) * block_outputs] = row[input].as<double>();
        matrix_.push_back(transposed_[input * outputs_ + output] = static_cast<float>(weight));
      }
    }
    floats_.assign(doubles_.begin(), doubles_.end());
    for (double& offset : shift_) offset = -offset;
  }

  void infer(Inputs inputs, Outputs outputs) const override {
    require_intensities(inputs[0]);
    const Tensor& input = inputs[0].tensor;
    if (!input.layout.has('C'))
      throw UsageError("it needs a layout with C, such as HWC or NCHW, but {} is {}", inputs[0].name(),
                       to_string(input));
    if (input.extent('C') != inputs_) {
      throw UsageError("a row of matrix has {} values, but {} has {} channel(s)", inputs_, inputs[0].name(),
                       input.extent('C'));
    }
    Dims shape = input.shape;
    shape[input.layout.find('C')] = outputs_;
    outputs[0].tensor = Tensor::describe(fractional(input.dtype), shape, input.layout);
    note_changed_values(input, outputs[0].geometry);
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    if (needs_double(inputs[0][0].tensor.dtype))
      return run_directly(context, doubles_, inputs[0], outputs[0]);
    if (matrix_.size() < (context.is_gpu() ? many_on_gpu : many_on_host) || !has_gemm())
      return run_directly(context, floats_, inputs[0], outputs[0]);
    run_by_gemm(context, inputs[0], outputs[0]);
  }

 private:
  template <class Real>
  void run_directly(Context& context, const std::vector<Real>& table, const Batch& inputs,
                    const Batch& outputs) const {
    const Weights<Real> weights{inputs[0].tensor.dtype, inputs_, outputs_,
                                context.stage_constants<Real>(table)};
    const auto jobs = jobs_of(inputs, outputs);
    context.is_gpu() ? run_on_gpu<Real>(context, weights, jobs) : run_on_host<Real>(context, weights, jobs);
  }

  void run_by_gemm(Context& context, const Batch& inputs, const Batch& outputs) const {
    const double zero = 0;
    const DType to = outputs[0].tensor.dtype;
    Batch floats;
    if (inputs[0].tensor.dtype == DType::f32) {
      floats = inputs;
    } else {
      run_op(Shift({&zero, 1}, DType::f32), context, {&inputs, 1}, {&floats, 1});
    }
    Batch products = outputs;
    if (to != DType::f32) {
      for (Sample& sample : products) sample.tensor.dtype = DType::f32;
      allocate_samples(context, context.memory(), products);
    }
    multiply(context, floats, products);
    if (to == DType::f32 && std::ranges::count(shift_, 0) == std::ssize(shift_)) return;
    Batch results = outputs;
    run_op(Shift(shift_, to), context, {&products, 1}, {&results, 1});
  }

  // A product never spans images, so that none changes with its batch.
  void multiply(Context& context, const Batch& inputs, const Batch& outputs) const {
    const Kernel kernel{label, "many channels; one product an image"};
    const auto jobs = jobs_of(inputs, outputs);
    const Job* job = jobs.data();
    for (const Sample& sample : inputs) {
      if (sample.tensor.size() == 0) continue;
      const Index images = job->has_pixels() ? sample.tensor.extent('N') : job->outer;
      const Index pixels = job->outer * job->inner / images;
      if (pixels > highest_of<int>) throw UsageError("{} has too many pixels for GEMM", sample.name());
      const float* matrix = context.stage_constants<float>(job->has_pixels() ? transposed_ : matrix_);
      for (Index image = 0; image < images; ++image) {
        const float* from = static_cast<const float*>(job->from) + image * pixels * inputs_;
        float* to = static_cast<float*>(job->to) + image * pixels * outputs_;
        gemm(context, kernel,
             job->has_pixels() ? MatrixProduct{from, matrix, to, pixels, inputs_, outputs_}
                               : MatrixProduct{matrix, from, to, outputs_, inputs_, pixels});
      }
      ++job;
    }
  }

  int inputs_ = 0;
  int outputs_ = 0;
  std::vector<double> shift_;    // the negated offset
  std::vector<double> doubles_;  // as Weights holds them
  std::vector<float> floats_;
  std::vector<float> matrix_;  // as GEMM takes it
  std::vector<float> transposed_;
};

const bool registered = register_op<ChannelMix>(schema());

}  // namespace
}  // namespace foveal::mix
