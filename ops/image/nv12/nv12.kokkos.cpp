// The op that converts NV12 frames, and its GPU kernel.
#include "backends/gpu_loops.hpp"
#include "backends/pack.hpp"
#include "core/error.hpp"
#include "core/prepared.hpp"
#include "ops/image/nv12/frames.hpp"

namespace foveal {
namespace {

using nv12::Byte;
using nv12::Frames;

// A GPU thread takes eight pixels of the two rows that share a row of U and V.
struct Octets {
  static constexpr int pixels = 8;
  using Bytes = Pack<Byte, pixels>;
  Frames frames;

  FOVEAL_FUNCTION Index in_row() const { return divide_up<Index>(frames.width, pixels); }
  Index size() const { return frames.images * frames.height / 2 * in_row(); }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const Index pair = item / in_row();
    const Index x = (item - pair * in_row()) * pixels;
    const Frames::Row upper = frames.row(2 * pair);
    const Frames::Row lower{upper.luma + frames.row_stride, upper.chroma,
                            upper.to + frames.width * frames.channels};
    if (frames.column_stride != 1 || x + pixels > frames.width) {
      frames.convert_slowly(upper, x, lesser(x + pixels, frames.width));
      return frames.convert_slowly(lower, x, lesser(x + pixels, frames.width));
    }
    const Bytes above = load_values<pixels>(upper.luma + x);
    const Bytes below = load_values<pixels>(lower.luma + x);
    if (frames.channels == 1) {
      convert<1>(above, {}, upper.to + x);
      return convert<1>(below, {}, lower.to + x);
    }
    const Bytes chroma = load_values<pixels>(upper.chroma + x);
    convert<3>(above, chroma, upper.to + 3 * x);
    convert<3>(below, chroma, lower.to + 3 * x);
  }

  template <int Channels>
  FOVEAL_FUNCTION void convert(const Bytes& luma, const Bytes& chroma, Byte* to) const {
    FOVEAL_UNROLL
    for (int part = 0; part < Channels; ++part) {
      Bytes levels;
      FOVEAL_UNROLL
      for (int i = 0; i < pixels; ++i) {
        const int pixel = (part * pixels + i) / Channels;
        levels[i] = frames.matrix.level((part * pixels + i) % Channels, luma[pixel], chroma[pixel & ~1],
                                        chroma[pixel | 1]);
      }
      store_values(to + part * pixels, levels);
    }
  }
};

class FromNv12 : public ReusableOp {
 public:
  FromNv12(ColorSpace to, VideoCoding coding)
      : channels_(to == ColorSpace::gray ? 1 : 3), matrix_(to, coding) {}

  void infer(Inputs inputs, Outputs outputs) const override {
    const Tensor& input = inputs[0].tensor;
    const std::string_view letters = input.layout.letters().substr(input.layout.find('N') == 0 ? 1 : 0);
    if (input.dtype != DType::u8 || (letters != "HW" && letters != "HWC") || input.extent('C') != 1) {
      throw UsageError("an NV12 frame is u8 in the layout HW or NHW, but {} is {}", inputs[0].name(),
                       to_string(input));
    }
    if (input.extent('H') % 3 != 0 || input.extent('W') % 2 != 0) {
      throw UsageError("an NV12 frame has an even width and height, and 3/2 as many rows, but {} is {}",
                       inputs[0].name(), to_string(input));
    }
    const Index height = input.extent('H') / 3 * 2;
    outputs[0].tensor =
        input.layout.has('N')
            ? Tensor::describe(DType::u8, {input.shape[0], height, input.extent('W'), channels_},
                               Layout("NHWC"))
            : Tensor::describe(DType::u8, {height, input.extent('W'), channels_}, Layout("HWC"));
    ++outputs[0].geometry.steps;  // the result has fewer rows, but is the source's own picture
    if (inputs[0].geometry.y.source_length != 0)
      outputs[0].geometry.lost = "the frame was resized, cropped, padded or flipped while it was NV12";
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    PooledVector<Frames> samples;
    samples.reserve(inputs[0].size());
    for (std::size_t i = 0; i < inputs[0].size(); ++i) {
      const Tensor& from = inputs[0][i].tensor;
      const Tensor& to = outputs[0][i].tensor;
      samples.push_back({from.as<Byte>(), to.as<Byte>(), to.extent('N'), to.extent('H'), to.extent('W'),
                         from.stride('N'), from.stride('H'), from.stride('W'), channels_, matrix_});
    }
    if (!context.is_gpu()) return nv12::convert_on_host(context, samples);
    PooledVector<Octets> jobs;
    jobs.reserve(samples.size());
    for (const Frames& frames : samples) jobs.push_back({frames});
    for_each_gpu_item<Octets>(context, {"foveal::nv12", "eight pixels of two rows a thread"}, jobs);
  }

  // Decoders pad their rows.
  bool reads_strides() const override { return true; }

 private:
  int channels_;
  nv12::Matrix matrix_;
};

}  // namespace

std::shared_ptr<const Op> make_nv12_op(ColorSpace to, VideoCoding coding) {
  return std::make_shared<FromNv12>(to, coding);
}

}  // namespace foveal
