// Finds a bright patch in NV12 frames of two sizes. One pipeline prepares the frames, the program's own
// "model" looks at them, and a second pipeline takes its boxes back to the frames' pixels. It exits with 1 if
// one is off.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <foveal/foveal.hpp>

namespace {

using foveal::Index;
namespace ops = foveal::ops;

constexpr Index side = 160;  // of the model's input

// As a video decoder delivers it, with padded rows.
struct Frame {
  Index height;
  Index width;
  std::array<Index, 4> patch;  // x1, y1, x2, y2
  Index pitch = (width + 255) / 256 * 256;
  std::vector<std::uint8_t> bytes{};

  void paint() {
    bytes.assign(height * pitch, 16);
    bytes.resize(height * pitch * 3 / 2, 128);
    for (Index y = patch[1]; y < patch[3]; ++y)
      std::fill_n(&bytes[y * pitch + patch[0]], patch[2] - patch[0], 235);
  }

  foveal::Tensor tensor() const {
    return foveal::borrow(bytes.data(), {height * 3 / 2, width}, "HW", {.strides = {pitch, 1}});
  }
};

// Stands in for an inference engine. From f32 [N, 3, side, side] it gives one entry an image, as a YOLO11 of
// one class would: centre, size and score.
std::vector<float> run_model(const foveal::Tensor& images) {
  std::vector<float> predictions;
  for (Index image = 0; image < images.shape[0]; ++image) {
    const float* red = images.as<float>() + image * images.strides[0];
    float x1 = side, y1 = side, x2 = 0, y2 = 0;
    for (Index y = 0; y < side; ++y) {
      for (Index x = 0; x < side; ++x) {
        if (red[y * side + x] < 0.5F) continue;
        x1 = std::min<float>(x1, x), x2 = std::max<float>(x2, x + 1);
        y1 = std::min<float>(y1, y), y2 = std::max<float>(y2, y + 1);
      }
    }
    predictions.insert(predictions.end(), {(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, 0.9F});
  }
  return predictions;
}

bool find_patches() {
  std::vector<Frame> frames{{360, 640, {100, 80, 260, 200}}, {320, 240, {40, 200, 120, 300}}};
  foveal::Batch batch;
  for (Frame& frame : frames) {
    frame.paint();
    batch.push_back({frame.tensor()});
  }

  // One pipeline is built in code, and the other from YAML.
  const foveal::Pipeline before{ops::Color{.from = "nv12", .to = "rgb"}, ops::Letterbox{.size = side},
                                ops::ToTensor{}};
  const auto after = foveal::Pipeline::parse(R"(
    steps:
      - {op: yolo_decode, format: v8}
      - {op: nms, score_threshold: 0.5}
      - {op: restore_boxes, clip: true}
  )");
  std::printf("backend: %s\n", std::string(name_of(before.context().backend())).c_str());

  const foveal::Batch images = before.run(batch);
  const foveal::Geometries seen = foveal::seen_by_model(images);

  // An engine on the GPU would take stack(images) where it lies.
  const std::vector<float> predictions = run_model(foveal::stack(before.to_host(images)));
  const foveal::Tensor output = foveal::borrow(predictions.data(), {std::ssize(frames), 5, 1});
  const foveal::Batch found = after.to_host(after.run(foveal::model_output(output, seen)));

  bool all_right = true;
  for (std::size_t i = 0; i < frames.size(); ++i) {
    const auto boxes = foveal::detections(found[i].tensor);
    all_right = all_right && boxes.size() == 1;
    for (const foveal::Detection& box : boxes) {
      std::printf("frame %zu: (%.1f, %.1f) to (%.1f, %.1f), score %.2f\n", i, box.x1, box.y1, box.x2, box.y2,
                  box.score);
      const std::array corners{box.x1, box.y1, box.x2, box.y2};
      for (int k = 0; k < 4; ++k) all_right = all_right && std::abs(corners[k] - frames[i].patch[k]) < 0.5F;
    }
  }
  return all_right;
}

// A single op needs no pipeline.
bool mirror_rows() {
  const std::array<float, 6> rows{1, 2, 3, 4, 5, 6};
  std::array<float, 6> mirrored{};
  foveal::flip(foveal::borrow(rows.data(), {2, 3}), {.axes = {1}},
               {.outputs = {foveal::borrow(mirrored.data(), {2, 3})}});
  return mirrored == std::array<float, 6>{3, 2, 1, 6, 5, 4};
}

}  // namespace

int main() {
  try {
    const bool all_right = find_patches() && mirror_rows();
    std::puts(all_right ? "all results are right" : "A RESULT IS WRONG");
    return all_right ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
