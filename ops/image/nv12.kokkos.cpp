#include "ops/image/nv12.hpp"

#include "backends/gpu_loops.hpp"
#include "backends/pack.hpp"
#include "core/error.hpp"

namespace foveal {
namespace {

using Byte = std::uint8_t;

// In fixed point, so that every backend gives the same bytes.
struct Matrix {
  static constexpr int bits = 16;

  int black;
  int luma;
  int from_u[3];  // for each channel of the result
  int from_v[3];

  Matrix(ColorSpace to, VideoCoding coding) : black(coding.is_full_range ? 0 : 16) {
    const double red = coding.is_bt709 ? 0.2126 : 0.299;
    const double blue = coding.is_bt709 ? 0.0722 : 0.114;
    const double green = 1 - red - blue;
    const auto fixed = [](double value) { return static_cast<int>(std::lround(std::ldexp(value, bits))); };
    const double chroma = to == ColorSpace::gray ? 0 : (coding.is_full_range ? 2 : 2 * 255.0 / 224);
    const int r = to == ColorSpace::bgr ? 2 : 0;
    luma = fixed(coding.is_full_range ? 1 : 255.0 / 219);
    from_u[r] = from_v[2 - r] = 0;
    from_v[r] = fixed(chroma * (1 - red));
    from_u[2 - r] = fixed(chroma * (1 - blue));
    from_u[1] = fixed(-chroma * (1 - blue) * blue / green);
    from_v[1] = fixed(-chroma * (1 - red) * red / green);
  }

  FOVEAL_FUNCTION Byte level(int channel, int y, int u, int v) const {
    const int sum = greater(y - black, 0) * luma + (u - 128) * from_u[channel] + (v - 128) * from_v[channel];
    return static_cast<Byte>(clamped((sum + (1 << (bits - 1))) >> bits, 0, 255));
  }
};

struct Frames {
  const Byte* from;
  Byte* to;
  Index images;
  Index height;
  Index width;
  Index image_stride;
  Index row_stride;
  Index column_stride;
  int channels;
  Matrix matrix;

  struct Row {
    const Byte* luma;
    const Byte* chroma;
    Byte* to;
  };

  /// Rows count through all images.
  FOVEAL_FUNCTION Row row(Index number) const {
    const Index image = images == 1 ? 0 : number / height;
    const Index y = number - image * height;
    const Byte* frame = from + image * image_stride;
    return {frame + y * row_stride, frame + (height + y / 2) * row_stride, to + number * width * channels};
  }

  FOVEAL_FUNCTION void convert_slowly(const Row& at, Index first, Index end) const {
    for (Index x = first; x < end; ++x) {
      const Byte* pair = at.chroma + (x & ~Index{1}) * column_stride;
      FOVEAL_UNROLL
      for (int channel = 0; channel < 3; ++channel) {
        if (channel >= channels) continue;
        at.to[x * channels + channel] =
            matrix.level(channel, at.luma[x * column_stride], pair[0], pair[column_stride]);
      }
    }
  }
};

// A GPU thread takes eight pixels of a row.
struct Octets {
  static constexpr int pixels = 8;
  Frames frames;

  FOVEAL_FUNCTION Index in_row() const { return divide_up<Index>(frames.width, pixels); }
  Index size() const { return frames.images * frames.height * in_row(); }

  FOVEAL_FUNCTION void operator()(Index item) const {
    const Index number = item / in_row();
    const Index x = (item - number * in_row()) * pixels;
    const Frames::Row at = frames.row(number);
    if (frames.column_stride != 1 || x + pixels > frames.width)
      return frames.convert_slowly(at, x, lesser(x + pixels, frames.width));
    const auto luma = load_values<pixels>(at.luma + x);
    const auto chroma = load_values<pixels>(at.chroma + x);
    Pack<Byte, pixels> levels;
    if (frames.channels == 1) {
      FOVEAL_UNROLL
      for (int i = 0; i < pixels; ++i) levels[i] = frames.matrix.level(0, luma[i], 128, 128);
      return store_values(at.to + x, levels);
    }
    FOVEAL_UNROLL
    for (int part = 0; part < 3; ++part) {
      FOVEAL_UNROLL
      for (int i = 0; i < pixels; ++i) {
        const int pixel = (part * pixels + i) / 3;
        levels[i] =
            frames.matrix.level((part * pixels + i) % 3, luma[pixel], chroma[pixel & ~1], chroma[pixel | 1]);
      }
      store_values(at.to + 3 * x + part * pixels, levels);
    }
  }
};

// A host thread takes whole rows.
struct Rows {
  Frames frames;

  Index size() const { return frames.images * frames.height; }
  Index bytes() const { return size() * frames.width * (2 + frames.channels); }

  void operator()(Index begin, Index end) const {
    HostScratch scratch;
    Byte* u = scratch.take<Byte>(frames.width);
    Byte* v = scratch.take<Byte>(frames.width);
    for (Index number = begin; number < end; ++number) {
      const Frames::Row at = frames.row(number);
      if (frames.column_stride != 1) {
        frames.convert_slowly(at, 0, frames.width);
        continue;
      }
      if (number == begin || number % 2 == 0) spread(at.chroma, u, v, frames.width / 2);
      if (frames.channels == 3) convert<3>(frames.matrix, at.luma, u, v, at.to, frames.width);
      if (frames.channels == 1) convert<1>(frames.matrix, at.luma, u, v, at.to, frames.width);
    }
  }

  // With a U and a V for each pixel, the conversion's loop vectorises.
  static void spread(const Byte* __restrict chroma, Byte* __restrict u, Byte* __restrict v, Index pairs) {
    for (Index i = 0; i < pairs; ++i) {
      u[2 * i] = u[2 * i + 1] = chroma[2 * i];
      v[2 * i] = v[2 * i + 1] = chroma[2 * i + 1];
    }
  }

  template <int Channels>
  static void convert(const Matrix matrix, const Byte* __restrict luma, const Byte* __restrict u,
                      const Byte* __restrict v, Byte* __restrict to, Index width) {
    for (Index x = 0; x < width; ++x) {
      for (int channel = 0; channel < Channels; ++channel)
        to[x * Channels + channel] = matrix.level(channel, luma[x], u[x], v[x]);
    }
  }
};

class FromNv12 : public Op {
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
    if (inputs[0].geometry.y.source_length != 0)
      outputs[0].geometry.lost = "the frame was resized, cropped, padded or flipped while it was NV12";
  }

  void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const override {
    if (context.is_gpu()) {
      for_each_gpu_item<Octets>(context, {"foveal::nv12", "eight pixels a thread"},
                                jobs<Octets>(inputs[0], outputs[0]));
    } else {
      for_each_span<Rows>(context, {"foveal::nv12", "rows stand alone"}, jobs<Rows>(inputs[0], outputs[0]));
    }
  }

  // Decoders pad their rows.
  bool reads_strides() const override { return true; }

 private:
  template <class Job>
  PooledVector<Job> jobs(const Batch& inputs, const Batch& outputs) const {
    PooledVector<Job> list;
    list.reserve(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& from = inputs[i].tensor;
      const Tensor& to = outputs[i].tensor;
      list.push_back({{from.as<Byte>(), to.as<Byte>(), to.extent('N'), to.extent('H'), to.extent('W'),
                       from.stride('N'), from.stride('H'), from.stride('W'), channels_, matrix_}});
    }
    return list;
  }

  int channels_;
  Matrix matrix_;
};

}  // namespace

std::shared_ptr<const Op> make_nv12_op(ColorSpace to, VideoCoding coding) {
  return std::make_shared<FromNv12>(to, coding);
}

}  // namespace foveal
