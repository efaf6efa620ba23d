// Times every op on every real backend of the build. bench/compare.py sets them beside other libraries.
#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "backends/gemm.hpp"
#include "backends/stopwatch.hpp"
#include "core/dispatcher.hpp"
#include "core/tiling.hpp"
#include "ops/detection/detections.hpp"
#include "ops/volume/track.hpp"

namespace foveal {
namespace {

struct Case {
  std::string op;
  std::string variant;
  std::vector<Tensor> inputs;  // without data
  Arguments arguments{};
  std::size_t output_count = 0;
  bool is_scan = false;  // its input is as read_volumes gives it
};

std::vector<Case> cases() {
  const auto input = [](DType dtype, const Dims& shape, const char* layout) {
    return std::vector{Tensor::describe(dtype, shape, Layout(layout))};
  };
  const auto frames = input(DType::u8, {32, 720, 1280, 3}, "NHWC");
  const auto planes = input(DType::f32, {32, 3, 640, 640}, "NCHW");
  const auto maps = input(DType::f16, {64, 112, 112, 64}, "NHWC");
  const auto volumes = input(DType::f16, {2, 96, 96, 96, 32}, "NDHWC");
  const auto scan = input(DType::i16, {300, 512, 512}, "DHW");
  const auto boxes = input(DType::f32, {1 << 23, 4}, "");
  const auto head = input(DType::f32, {16, 255, 80, 80}, "NCHW");
  const Argument anchors{"anchors", Value::list({10, 13, 16, 30, 33, 23})};
  const Value weights = Value::list({0.3, 0.6, 0.1});
  const Argument small{"shorter_side", 256};
  return {
      {"avg_pool", "planes", planes, {{"kernel", 2}}},
      {"box_convert", "to_ltwh", boxes, {{"from", "xyxy"}, {"to", "ltwh"}}},
      {"cast", "to_f16", planes, {{"dtype", "f16"}}},
      {"center_crop", "frames", frames, {{"size", 640}}},
      {"channel_mix", "frames", frames, {{"matrix", Value::list({weights, weights, weights})}}},
      {"clamp", "scan", scan, {{"min", -2}, {"max", 2}}},
      {"color", "from_nv12", input(DType::u8, {32, 1080, 1280}, "NHW"), {{"from", "nv12"}, {"to", "rgb"}}},
      {"color", "to_bgr", frames, {{"to", "bgr"}}},
      {"color", "to_gray", frames, {{"to", "gray"}}},
      {"crop", "frames", frames, {{"start", 7}, {"size", Value::list({700, 1200})}}},
      {"draw_boxes", "frames", {frames[0], describe_counted(32, 100, detection_width)}},
      {"flip", "frames", frames, {{"axes", "W"}}},
      {"flip", "planes", planes, {{"axes", "W"}}},
      {"instance_masks",
       "v8",
       {describe_counted(16, 100, detection_width), Tensor::describe(DType::f32, {16, 116, 8400}),
        Tensor::describe(DType::f32, {16, 32, 160, 160})}},
      {"labels", "scan", scan, {}, 0, true},
      {"letterbox", "frames", frames, {{"size", 640}}},
      {"max_pool", "maps", maps, {{"kernel", 3}, {"stride", 2}, {"pad", 1}}},
      {"max_pool", "volumes_with_indices", volumes, {{"kernel", 2}, {"pad", 1}}, 2},
      {"merge_tiles", "1024_tiles", {describe_counted(1, 100, detection_width)}},
      {"nms",
       "dense_scores",
       {Tensor::describe(DType::f32, {16, 8400, 4}), Tensor::describe(DType::f32, {16, 8400, 80})},
       {{"score_threshold", 3.95}}},
      {"normalize", "planes", planes, {{"mean", Value::list({0.5, 0.4, 0.3})}, {"std", 0.25}}},
      {"pad", "frames", frames, {{"multiple_of", 32}}},
      {"random_flip", "frames", frames},
      {"random_resized_crop", "frames", frames, {{"size", 224}}},
      {"reorient", "scan", scan, {{"to", "PIL"}}, 0, true},
      {"resize", "antialiased", frames, {small, {"antialias", true}}},
      {"resize", "area", frames, {small, {"interpolation", "area"}}},
      {"resize", "cubic", frames, {small, {"interpolation", "cubic"}}},
      {"resize", "linear", frames, {small}},
      {"resize", "nearest", frames, {small, {"interpolation", "nearest"}}},
      {"resize", "scan", scan, {{"size", Value::list({375, 358, 358})}}},
      {"restore_boxes", "boxes", boxes},
      {"standardize", "frames", frames, {{"per_channel", true}}},
      {"standardize", "scan", scan},
      {"tile", "slide", input(DType::u8, {5000, 5000, 3}, "HWC"), {{"size", 640}, {"overlap", 128}}},
      {"to_tensor", "frames", frames},
      {"transpose", "to_channels_last", planes, {{"layout", "NHWC"}}},
      {"xyxy2xywh", "boxes", boxes},
      {"yolo_box", "head", head, {anchors, {"class_num", 80}, {"downsample_ratio", 8}}},
      {"yolo_decode", "v5", input(DType::f32, {16, 25200, 85}, ""), {{"format", "v5"}}},
      {"yolo_decode", "v8", input(DType::f32, {16, 84, 8400}, ""), {{"format", "v8"}}},
  };
}

// Full lists of boxes that lie within 720x1280.
Tensor random_detections(const Tensor& model, Context& context) {
  Tensor tensor = Tensor::allocate(context, Memory::host, model.dtype, model.shape);
  tensor.counted = true;
  std::fill_n(tensor.as<float>(), tensor.size(), 0);
  std::minstd_rand random;
  const auto below = [&](unsigned limit) { return static_cast<float>(random() % limit); };
  for (Index image = 0; image < model.shape[0]; ++image) {
    float* header = tensor.as<float>() + image * tensor.strides[0];
    header[CountHeader::count] = static_cast<float>(model.shape[1] - 1);
    std::generate_n(reinterpret_cast<Detection*>(header) + 1, model.shape[1] - 1, [&] {
      const float x = below(1000);
      const float y = below(500);
      return Detection{static_cast<float>(image), x,         y,          x + below(280), y + below(220),
                       below(100) / 100,          below(80), below(8400)};
    });
  }
  return dense_in(context, context.memory(), tensor);
}

// Bytes cover their range, and other dtypes lie in [-4, 4).
Tensor random_like(const Tensor& model, Context& context) {
  if (model.counted) return random_detections(model, context);
  const bool is_bytes = model.dtype == DType::u8;
  const Tensor bytes =
      Tensor::allocate(context, Memory::host, is_bytes ? DType::u8 : DType::i8, model.shape, model.layout);
  std::generate_n(bytes.as<std::uint8_t>(), bytes.size(), [random = std::minstd_rand()]() mutable {
    return static_cast<std::uint8_t>(random() >> 8);
  });
  if (is_bytes) return dense_in(context, context.memory(), bytes);
  const Arguments cast{{"dtype", std::string(name_of(model.dtype))}, {"scale", 1.0 / 32}};
  return call("cast", {bytes}, cast, {.backend = context.backend()})[0];
}

// In RAS order, with a label map of its own dtype.
std::shared_ptr<const Track> track_for(const Tensor& scan, Context& context) {
  return std::make_shared<VolumeTrack>(std::make_shared<VolumeTrack::Origin>(
      VolumeTrack::Origin{{.known = Placement::Known::orientation},
                          {scan.extent('D'), scan.extent('H'), scan.extent('W')},
                          dense_in(context, Memory::host, scan)}));
}

// Each of 32x32 tiles has the same detections.
Batch join_tiles(const Joiner& joiner, const Tensor& detections) {
  const TileGrid grid{{720 + 31 * 600, 720, 600}, {1280 + 31 * 1000, 1280, 1000}};
  const Sample image{Tensor::describe(DType::u8, {grid.y.length, grid.x.length}, Layout("HW"))};
  const auto joining = joiner.start(image, grid);
  for (Index tile = 0; tile < grid.count(); ++tile)
    joining->add({detections, {}, tile_of(image, grid.window(tile)).geometry});
  return {joining->finish()};
}

void measure(benchmark::State& state, const Case& timed, Context& context) {
  std::size_t output_count = timed.output_count;
  const auto op = make_op(timed.op, timed.arguments, timed.inputs.size(), output_count);
  Batches inputs(timed.inputs.size());
  std::ranges::transform(timed.inputs, inputs.begin(),
                         [&](const Tensor& model) { return Batch{{random_like(model, context)}}; });
  if (timed.is_scan) inputs[0][0].geometry.track = track_for(inputs[0][0].tensor, context);
  Batches outputs(output_count);
  const auto* joiner = dynamic_cast<const Joiner*>(op.get());
  const auto run = [&] {
    if (joiner == nullptr) return run_op(*op, context, inputs, outputs);
    outputs[0] = join_tiles(*joiner, dense_in(context, Memory::host, inputs[0][0].tensor));
  };
  run();  // allocates the outputs
  while (state.KeepRunning()) state.SetIterationTime(time_call(context, run));

  Index bytes = 0;
  for (const Batch& batch : inputs) bytes += batch[0].tensor.bytes();
  for (const Batch& batch : outputs) bytes += batch[0].tensor.bytes();
  state.SetBytesProcessed(bytes * state.iterations());
  state.SetLabel(to_string(timed.inputs[0]));
}

bool covers_every_op(const std::vector<Case>& table) {
  bool covered = true;
  for (const Definition* definition : Registry::definitions()) {
    const std::string& name = definition->schema.name;
    if (!definition->make_op || std::ranges::contains(table, name, &Case::op)) continue;
    fmt::print(stderr, "{} has no benchmark; add a case to bench/ops_benchmark.cpp\n", name);
    covered = false;
  }
  return covered;
}

}  // namespace
}  // namespace foveal

int main(int argc, char** argv) {
  using namespace foveal;
  benchmark::Initialize(&argc, argv);
  const std::vector<Case> table = cases();
  if (benchmark::ReportUnrecognizedArguments(argc, argv) || !covers_every_op(table)) return 1;

  bool failed = false;
  for (const Backend backend : built_backends()) {
    if (backend == Backend::emulated) continue;
    for (const Case& timed : table) {
      if (timed.op == "instance_masks" && !has_gemm()) continue;
      const std::string name = fmt::format("{}/{}/{}", timed.op, timed.variant, name_of(backend));
      const auto run = [&timed, &failed, backend](benchmark::State& state) {
        try {
          measure(state, timed, Context::of(backend));
        } catch (const std::exception& error) {
          state.SkipWithError(error.what());
          failed = true;
        }
      };
      // A set count, since a search for one would make the inputs anew at each try.
      benchmark::RegisterBenchmark(name.c_str(), run)
          ->UseManualTime()
          ->Iterations(15)
          ->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return failed ? 1 : 0;
}
