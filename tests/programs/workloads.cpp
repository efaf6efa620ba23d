#include "workloads.hpp"

#include <cstdio>
#include <future>
#include <latch>
#include <random>

namespace foveal::test {
namespace {

bool has_failed = false;

Sample random_sample(Context& context, std::minstd_rand& random, DType dtype, const Dims& shape,
                     const char* layout) {
  const Tensor tensor =
      Tensor::allocate(Context::of(Backend::serial), Memory::host, dtype, shape, Layout(layout));
  for (Index i = 0; i < tensor.size(); ++i) {
    const auto level = static_cast<std::uint8_t>(random() >> 8);
    if (dtype == DType::u8) tensor.as<std::uint8_t>()[i] = level;
    if (dtype == DType::f32) tensor.as<float>()[i] = static_cast<float>(level) / 64 - 3;
  }
  return {dense_in(context, context.memory(), tensor)};
}

}  // namespace

std::vector<std::byte> Workload::bytes_of(const Batch& results) const {
  std::vector<std::byte> bytes;
  for (const Sample& sample : pipeline.to_host(results)) {
    const auto* first = sample.tensor.as<std::byte>();
    bytes.insert(bytes.end(), first, first + sample.tensor.bytes());
  }
  return bytes;
}

Batches Workload::make_outputs() const {
  Batches outputs = pipeline.infer(inputs);
  allocate_samples(pipeline.context(), pipeline.context().memory(), outputs[0]);
  return outputs;
}

std::vector<Workload> workloads(Context& context, unsigned seed, bool ragged) {
  std::minstd_rand random(seed + 1);
  const auto batch = [&](DType dtype, Dims shape, int varying_axis, const char* layout) {
    Batch samples;
    for (int i = 0; i < (ragged ? 3 : 1); ++i, shape[varying_axis] += 1 + seed)
      samples.push_back(random_sample(context, random, dtype, shape, layout));
    return samples;
  };
  const auto frames = [&] { return batch(DType::u8, {2, 180, 250, 3}, 2, "NHWC"); };
  const ops::Normalize normalize{.mean = {0.485, 0.456, 0.406}, .std = {0.229, 0.224, 0.225}};
  const ops::Cast to_half{.dtype = DType::f16};
  const PipelineOptions options{.context = &context};
  std::vector<Workload> all;
  const auto add = [&](const char* name, const std::vector<StepDescription>& steps, const Batches& inputs) {
    all.push_back({name, Pipeline(steps, options), inputs});
  };
  add("letterbox", {ops::Letterbox{.size = 192}, ops::Flip{.axes = "W"}, ops::ToTensor{}, normalize, to_half},
      {frames()});
  add("classify",
      {ops::Resize{.shorter_side = 96, .antialias = true}, ops::CenterCrop{.size = 80}, ops::ToTensor{},
       normalize, to_half},
      {frames()});
  add("pool", {ops::ToTensor{}, ops::MaxPool{.kernel = 3, .stride = 2}, ops::AvgPool{.kernel = 30}},
      {frames()});
  add("nv12+resize", {ops::Color{.from = "nv12", .to = "rgb"}, ops::Resize{.size = 64}, ops::ToTensor{}},
      {batch(DType::u8, {2, 180, 250}, 0, "NHW")});
  add("yolo_box+nms",
      {ops::YoloBox{
           .anchors = {{50, 60, 90, 70}, {10, 13, 16, 30}}, .class_num = 20, .downsample_ratio = {32, 16}},
       ops::Nms{}, ops::RestoreBoxes{}},
      {batch(DType::f32, {2, 50, 10, 10}, 0, "NCHW"), batch(DType::f32, {2, 50, 20, 20}, 0, "NCHW")});
  add("yolo_decode+nms", {ops::YoloDecode{.format = "v8"}, ops::Nms{.score_threshold = 0.97}},
      {batch(DType::f32, {2, 44, 700}, 2, "")});
  return all;
}

std::vector<Backend> real_backends() {
  std::vector<Backend> backends = built_backends();
  std::erase(backends, Backend::emulated);
  return backends;
}

void check_threads(Backend backend) {
  constexpr unsigned threads = 4;
  using Results = std::vector<std::vector<std::byte>>;
  const auto results_of = [](const std::vector<Workload>& all) {
    Results results;
    results.reserve(all.size());
    for (const Workload& workload : all) results.push_back(workload.result());
    return results;
  };
  std::latch started(threads);
  const auto work = [&](unsigned seed) {
    started.arrive_and_wait();
    const auto own = is_gpu(backend) && seed % 2 == 0 ? Context::on_new_stream() : nullptr;
    const auto all = workloads(own ? *own : Context::of(backend), seed, true);
    const Results first = results_of(all);
    bool is_steady = true;
    for (int round = 0; round < (is_gpu(backend) ? 100 : 5); ++round)
      is_steady = is_steady && results_of(all) == first;
    return is_steady ? first : Results();
  };
  std::array<std::future<Results>, threads> futures;
  for (unsigned seed = 0; seed < threads; ++seed) futures[seed] = std::async(std::launch::async, work, seed);
  for (const auto& future : futures) future.wait();
  bool all_agree = true;
  for (unsigned seed = 0; seed < threads; ++seed)
    all_agree = all_agree && futures[seed].get() == results_of(workloads(Context::of(backend), seed, true));
  expect(all_agree, "four threads give what one gives on " + std::string(name_of(backend)));
}

void expect(bool holds, const std::string& what) {
  std::printf("%s: %s\n", holds ? "ok" : "FAILED", what.c_str());
  std::fflush(stdout);
  has_failed = has_failed || !holds;
}

int exit_status() { return has_failed ? 1 : 0; }

}  // namespace foveal::test
