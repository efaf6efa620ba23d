// A program that starts and ends Kokkos itself, and brings its own Views, instance and stream.
#include <atomic>
#include <chrono>
#include <cstring>
#include <foveal/kokkos.hpp>

#include "workloads.hpp"

namespace foveal::test {
namespace {

using Space = Kokkos::DefaultExecutionSpace;

void check_views(Context& context) {
  const Kokkos::View<float**, Kokkos::LayoutLeft> columns("columns", 2, 3);
  const Kokkos::View<float**, Kokkos::LayoutRight> rows("rows", 2, 3);
  const auto given = Kokkos::create_mirror_view(columns);
  for (int i = 0; i < 6; ++i) given(i / 3, i % 3) = static_cast<float>(i);
  Kokkos::deep_copy(columns, given);

  CallOptions options;
  options.outputs.push_back(borrow(rows));
  options.context = &context;
  ops::Flip along_rows;
  along_rows.axes = 1;
  const Tensor result = flip(borrow(columns), along_rows, options);
  context.wait();
  const auto got = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), rows);
  bool is_right = true;
  for (int i = 0; i < 6; ++i) is_right = is_right && got(i / 3, i % 3) == given(i / 3, 2 - i % 3);
  expect(is_right, "a LayoutLeft View is flipped into a LayoutRight one");
  const auto view = view_of<float**>(result);
  expect(view.data() == rows.data() && view.extent(1) == 3 && view.stride(0) == 3, "the result is that View");
}

#ifdef FOVEAL_GPU

// Holds a stream up until it is opened, or for two seconds.
struct Gate {
  std::atomic<bool> is_open{false};
  std::atomic<bool> timed_out{false};

  static void hold(GpuStream /*stream*/, FOVEAL_GPU(Error_t) /*status*/, void* data) {
    auto& gate = *static_cast<Gate*>(data);
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    while (!gate.is_open && !gate.timed_out) gate.timed_out = std::chrono::steady_clock::now() > end;
  }
};

void clear(const Batches& outputs, GpuStream stream) {
  for (const Sample& sample : outputs[0])
    check_gpu(FOVEAL_GPU(MemsetAsync)(sample.tensor.data, 0, sample.tensor.bytes(), stream));
}

void check_no_fence(Context& context, GpuStream stream, bool ragged) {
  for (const Workload& workload : workloads(context, 1, ragged)) {
    const Batches outputs = workload.make_outputs();
    const auto expected = workload.result();
    clear(outputs, stream);
    const auto zeros = workload.bytes_of(outputs[0]);
    const Tensor& first = outputs[0][0].tensor;
    const auto onlooker = Context::on_new_stream();
    const Buffer seen = onlooker->allocate(first.bytes(), Memory::host);

    Gate gate;
    check_gpu(FOVEAL_GPU(StreamAddCallback)(stream, Gate::hold, &gate, 0));
    workload.pipeline.run_ports(workload.inputs, outputs);
    const bool has_returned = !gate.timed_out;
    onlooker->copy(seen.get(), Memory::host, first.data, Memory::device, first.bytes());
    onlooker->wait();
    const bool is_queued = std::memcmp(seen.get(), zeros.data(), first.bytes()) == 0;
    gate.is_open = true;
    const bool is_right = workload.bytes_of(outputs[0]) == expected && expected != zeros;
    const std::string name = workload.name + (ragged ? ", ragged," : "");
    if (!has_returned) expect(false, name + " returns at once");
    expect(is_queued && is_right, name + " runs in its turn on the stream");
  }
}

void check_graphs(Context& context, GpuStream stream) {
  const std::vector<Workload> captured = workloads(context, 2, false);
  const std::vector<Workload> later = workloads(context, 3, false);
  for (std::size_t i = 0; i < captured.size(); ++i) {
    const Workload& workload = captured[i];
    const Batches outputs = workload.make_outputs();
    const auto at_capture = workload.result();

    FOVEAL_GPU(Graph_t) graph{};
    FOVEAL_GPU(GraphExec_t) runnable{};
    check_gpu(FOVEAL_GPU(StreamBeginCapture)(stream, FOVEAL_GPU(StreamCaptureModeGlobal)));
    workload.pipeline.run_ports(workload.inputs, outputs);
    check_gpu(FOVEAL_GPU(StreamEndCapture)(stream, &graph));
    check_gpu(FOVEAL_GPU(GraphInstantiateWithFlags)(&runnable, graph, 0));

    // The replay must see new inputs, and leave alone whatever the pool has lent since.
    const auto expected = later[i].result();
    for (std::size_t port = 0; port < workload.inputs.size(); ++port) {
      const Tensor& to = workload.inputs[port][0].tensor;
      context.copy(to.data, Memory::device, later[i].inputs[port][0].tensor.data, Memory::device, to.bytes());
    }
    Batches lent(1);
    for (Index bytes = 256; bytes < 4 << 20; bytes += bytes / 4)
      lent[0].push_back({Tensor::allocate(context, Memory::device, DType::u8, {bytes})});
    clear(lent, stream);
    clear(outputs, stream);
    const auto zeros = workload.bytes_of(lent[0]);
    for (int replay = 0; replay < 2; ++replay) check_gpu(FOVEAL_GPU(GraphLaunch)(runnable, stream));
    expect(workload.bytes_of(outputs[0]) == expected && workload.bytes_of(lent[0]) == zeros &&
               expected != at_capture,
           workload.name + " replays from a graph");
    check_gpu(FOVEAL_GPU(GraphExecDestroy)(runnable));
    check_gpu(FOVEAL_GPU(GraphDestroy)(graph));
  }
}

void check_stream() {
  GpuStream stream{};
  check_gpu(FOVEAL_GPU(StreamCreateWithFlags)(&stream, FOVEAL_GPU(StreamNonBlocking)));
  {
    const Space instance(stream);
    const auto context = context_on(instance);
    expect(context->stream() == stream, "an instance's context has its stream");
    check_views(*context);
    check_no_fence(*context, stream, false);
    check_no_fence(*context, stream, true);
    check_graphs(*context, stream);
  }
  check_gpu(FOVEAL_GPU(StreamDestroy)(stream));
}

#else

void check_stream() {}

#endif

void check_all() {
  Kokkos::initialize();
  // First from other threads, which must not take the host's team for theirs.
  for (const Backend backend : real_backends()) check_threads(backend);
  check_views(*context_on(Space()));
  check_stream();

  // All of these end after Kokkos.
  const auto own = Context::on_new_stream();
  const Workload on_gpu = workloads(*own, 0, true)[0];
  const Batches results = on_gpu.pipeline.run_ports(on_gpu.inputs);
  const Workload on_host = workloads(choose_context({}, Memory::host), 0, true)[0];
  const auto expected = on_host.result();
  Kokkos::finalize();

  expect(on_host.result() == expected, "a host pipeline still runs after Kokkos has ended");
  bool is_refused = false;
  try {
    on_gpu.pipeline.run_ports(on_gpu.inputs);
  } catch (const std::runtime_error&) {
    is_refused = true;
  }
  expect(is_refused, "a GPU pipeline then throws");
}

}  // namespace
}  // namespace foveal::test

int main() {
  foveal::test::check_all();
  return foveal::test::exit_status();
}
