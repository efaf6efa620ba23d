// Jobs on the GPU backend, whose stages run on threads of their own. These also run under ThreadSanitizer.
#include <atomic>
#include <thread>

#include "core/pipeline/load.hpp"
#include "core/pipeline/run.hpp"
#include "core/sources.hpp"
#include "ops/io/codecs.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/files.hpp"
#include "tests/support/results.hpp"

namespace foveal::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::HasSubstr;

Backend gpu() { return *std::ranges::find_if(built_backends(), is_gpu); }

// What the steps below have seen.
std::atomic<int> reads;
std::atomic<int> computed;
std::atomic<int> writes;
std::atomic<int> most_in_hand;

bool comes_true(const std::function<bool()>& condition) {
  const auto limit = std::chrono::steady_clock::now() + 20s;
  while (!condition() && std::chrono::steady_clock::now() < limit) std::this_thread::sleep_for(100us);
  return condition();
}

constexpr int counted_inputs = 60;

// Gives arrays of 1 MiB.
struct CountingReader : Reader {
  explicit CountingReader(const Parameters& /*parameters*/) {}
  Sources list() const override {
    Sources sources;
    for (int i = 0; i < counted_inputs; ++i) sources.add({{}, fmt::format("{:02}", i)});
    return sources;
  }
  std::vector<Sample> read(const Source& /*source*/, Context& context) const override {
    const int in_hand = ++reads - writes;
    for (int most = most_in_hand; most < in_hand && !most_in_hand.compare_exchange_weak(most, in_hand);) {
    }
    return {{Tensor::allocate(context, Memory::host, DType::u8, {1 << 20})}};
  }
};

// The second batch ends only once a later input is read and an earlier one is written.
struct WaitingOp : Op {
  explicit WaitingOp(const Parameters& /*parameters*/) {}
  void infer(Inputs /*inputs*/, Outputs outputs) const override {
    outputs[0].tensor = Tensor::describe(DType::u8, {1});
  }
  void run(Context& /*context*/, std::span<const Batch> /*inputs*/,
           std::span<const Batch> /*outputs*/) const override {
    if (++computed != 2) return;
    EXPECT_TRUE(comes_true([] { return reads > 2 && writes > 0; }));
  }
};

// The first write ends only once the second batch is being computed.
struct WaitingWriter : Writer {
  explicit WaitingWriter(const Parameters& /*parameters*/) {}
  std::optional<fs::path> destination(const Source& /*source*/) const override { return {}; }
  std::string write(Inputs /*inputs*/) const override {
    EXPECT_TRUE(comes_true([] { return computed >= 2; }));
    std::this_thread::sleep_for(1ms);
    ++writes;
    return {};
  }
};

template <class T>
bool register_step(const char* name, bool has_input, bool has_output) {
  Schema schema{name, "Counts and waits."};
  if (has_input) schema.inputs.push_back({"input", "u8"});
  if (has_output) schema.outputs.push_back({"output", "u8"});
  return register_op<T>(schema);
}

const bool registered = register_step<CountingReader>("test_counting_reader", false, true) &&
                        register_step<WaitingOp>("test_waiting", true, true) &&
                        register_step<WaitingWriter>("test_waiting_writer", true, false);

TEST(Overlap, ReadsAndWritesWhileABatchIsComputedWithinItsBytes) {
  reads = computed = writes = most_in_hand = 0;
  const char* text =
      "batch_mib: 1\nsteps: [{op: test_counting_reader}, {op: test_waiting}, {op: test_waiting_writer}]";
  RunReport report;
  run_pipeline(Plan(parse_pipeline(text, "p.yaml"), {.backend = gpu()}), {}, report);
  EXPECT_EQ(report.done, counted_inputs);
  EXPECT_EQ(writes, counted_inputs);
  EXPECT_LE(most_in_hand, 3 * std::max(runtime_info().host_threads, 2) + 9);
}

class OverlappingJob : public testing::Test {
 protected:
  OverlappingJob() {
    Random random(3);
    for (int i = 0; i < 40; ++i) {
      const Tensor image = random_tensor(random, i % 9 == 4 ? DType::u16 : DType::u8,
                                         {draw(random, 1, 40), draw(random, 1, 40), 3}, "HWC");
      folder.write(fmt::format("in/{:02}.png", i), i % 13 == 12 ? "damaged" : encode_png(image));
    }
  }

  RunReport run(Backend backend, const std::string& output, const std::string& settings,
                const RunOptions& options = {}) const {
    const std::string text = fmt::format(
        "{2}\nsteps:\n- {{op: read_images, path: '{0}/in'}}\n- {{op: write_npy, path: '{0}/{1}/read'}}\n"
        "- {{op: flip, axes: W}}\n- {{op: pad, pad: 2}}\n- {{op: write_images, path: '{0}/{1}/flipped'}}\n",
        folder.path().string(), output, settings);
    RunReport report;
    run_pipeline(Plan(parse_pipeline(text, "p.yaml"), {.backend = backend}), options, report);
    return report;
  }

  void expect_ends_as_in_turn(const std::string& output, Index batch_size = 3) const {
    const RunReport report = run(gpu(), output, fmt::format("batch_size: {}", batch_size));
    EXPECT_EQ(report.done, 37);
    EXPECT_EQ(report.skipped.size(), 3U);
    run(Backend::serial, "serial", "");
    EXPECT_TRUE(files_in(folder / output) == files_in(folder / "serial"));
  }

  TemporaryFolder folder;
};

TEST_F(OverlappingJob, GivesTheHostsBytesAtAnyBatchSize) {
  for (const Index batch_size : {1, 7, 64}) expect_ends_as_in_turn(std::to_string(batch_size), batch_size);
}

TEST_F(OverlappingJob, RecordsWhatIsInFlightWhenItStops) {
  std::atomic<bool> stop = false;
  const RunReport report =
      run(gpu(), "out", "batch_size: 5", {.on_batch = [&] { stop = true; }, .stop = &stop});
  EXPECT_TRUE(report.stopped);
  EXPECT_EQ(report.done, 5);
  EXPECT_EQ(files_in(folder / "out").size(), 10U);
  expect_ends_as_in_turn("out");
}

TEST_F(OverlappingJob, KeepsEarlierResultsWhenAnInputOrAWriteFails) {
  const auto fails_with = [](const char* words) {
    return testing::ThrowsMessage<std::runtime_error>(HasSubstr(words));
  };
  EXPECT_THAT([&] { run(gpu(), "out", "batch_size: 4\non_error: stop"); }, fails_with("12.png"));
  EXPECT_EQ(files_in(folder / "out").size(), 24U);
  const auto block = [&] { fs::create_directories(folder / "out/flipped/39.png"); };
  EXPECT_THAT([&] { run(gpu(), "out", "batch_size: 4", {.on_batch = block}); }, fails_with("cannot write"));
  fs::remove(folder / "out/flipped/39.png");
  expect_ends_as_in_turn("out");
}

}  // namespace
}  // namespace foveal::test
