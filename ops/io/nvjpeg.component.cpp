// Feeds nvJPEG: its hardware decoder where the GPU has one, and else its CUDA kernels.
#include <fmt/core.h>
#include <nvjpeg.h>

#include <condition_variable>
#include <deque>
#include <thread>

#include "backends/grant.hpp"
#include "ops/io/gpu_jpeg.hpp"

namespace foveal {
namespace {

template <class Status>
void check(Status status, const char* what) {
  if (status == Status{}) return;
  throw std::runtime_error(
      fmt::format("nvJPEG cannot {} (status {}); `decoder: cpu` in read_images does without it", what,
                  static_cast<int>(status)));
}

struct Request {
  Buffer file;
  std::size_t bytes;
  Tensor image;
  std::promise<bool> promise{};
  bool is_decoded = false;
};

class Library {
 public:
  Library() {
    use_device_on_this_thread();
    constexpr unsigned flags = NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION;  // as libjpeg does
    if (nvjpegCreateEx(NVJPEG_BACKEND_HARDWARE, nullptr, nullptr, flags, &handle) != NVJPEG_STATUS_SUCCESS) {
      check(nvjpegCreateEx(NVJPEG_BACKEND_HYBRID, nullptr, nullptr, flags, &handle), "start");
      return;
    }
    unsigned cores = 0;
    check(nvjpegGetHardwareDecoderInfo(handle, &engines, &cores), "count its engines");
    engines *= cores;
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() { nvjpegDestroy(handle); }

  nvjpegHandle_t handle = nullptr;
  unsigned engines = 0;  // of the hardware decoder
};

// What one thread decodes with.
class Lane {
 public:
  Lane(nvjpegHandle_t library, nvjpegOutputFormat_t format) : library_(library), format_(format) {
    check(nvjpegJpegStateCreate(library, &state_), "make a decoder");
    check(cudaEventCreateWithFlags(&done_, cudaEventBlockingSync | cudaEventDisableTiming), "make an event");
  }
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane() {
    nvjpegJpegStateDestroy(state_);
    cudaEventDestroy(done_);
  }

  // One file that is refused fails its batch, and must not decide for the others.
  void settle(std::span<Request> batch) {
    const bool is_decoded = decode(batch);
    if (is_decoded || batch.size() == 1) {
      for (Request& request : batch) request.is_decoded = is_decoded;
    } else {
      settle(batch.first(batch.size() / 2));
      settle(batch.subspan(batch.size() / 2));
    }
  }

 private:
  bool decode(std::span<const Request> batch) {
    std::vector<const unsigned char*> files;
    std::vector<std::size_t> lengths;
    std::vector<nvjpegImage_t> images;
    for (const Request& request : batch) {
      files.push_back(static_cast<const unsigned char*>(request.file.get()));
      lengths.push_back(request.bytes);
      images.push_back(
          {{request.image.as<unsigned char>()}, {static_cast<std::size_t>(request.image.strides[0])}});
    }
    auto* const stream = static_cast<cudaStream_t>(context_->stream());
    check(nvjpegDecodeBatchedInitialize(library_, state_, static_cast<int>(batch.size()), 1, format_),
          "begin a batch");
    const nvjpegStatus_t status =
        nvjpegDecodeBatched(library_, state_, files.data(), lengths.data(), images.data(), stream);
    // That would depend on the load, and so may not send a file to the other decoder.
    if (status == NVJPEG_STATUS_ALLOCATOR_FAILURE) check(status, "get memory");
    check(cudaEventRecord(done_, stream), "finish a batch");
    check(cudaEventSynchronize(done_), "finish a batch");
    return status == NVJPEG_STATUS_SUCCESS;
  }

  nvjpegHandle_t library_;
  nvjpegOutputFormat_t format_;
  std::unique_ptr<Context> context_ = Context::on_new_stream();
  nvjpegJpegState_t state_ = nullptr;
  cudaEvent_t done_ = nullptr;
};

class Decoder : public GpuJpegDecoder {
 public:
  explicit Decoder(bool bgr) : format_(bgr ? NVJPEG_OUTPUT_BGRI : NVJPEG_OUTPUT_RGBI) {
    const OnAllCores unbound;
    // With the hardware, one's batch is prepared while the other's is decoded. Without, they read the Huffman
    // codes.
    threads_.resize(library_.engines > 0 ? 2 : runtime_info().host_threads);
    for (std::thread& thread : threads_) thread = std::thread([this] { work(); });
  }

  ~Decoder() override {
    {
      const std::lock_guard lock(mutex_);
      is_ending_ = true;
    }
    has_news_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  std::shared_future<bool> decode(Buffer file, Index bytes, Tensor image) override {
    const std::lock_guard lock(mutex_);
    has_news_.notify_one();
    requests_.push_back({std::move(file), static_cast<std::size_t>(bytes), std::move(image)});
    return requests_.back().promise.get_future();
  }

 private:
  // Of whole rounds, a file for each engine, where so many are waiting.
  std::vector<Request> next_batch() {
    constexpr Index most_bytes = Index{256} << 20;
    std::unique_lock lock(mutex_);
    has_news_.wait(lock, [&] { return is_ending_ || !requests_.empty(); });
    const std::size_t round = std::max(library_.engines, 1U);
    std::vector<Request> batch;
    for (Index bytes = 0; !is_ending_ && !requests_.empty(); requests_.pop_front()) {
      const bool is_full = batch.size() == 8 * round || bytes > most_bytes || requests_.size() < round;
      if (is_full && !batch.empty() && batch.size() % round == 0) break;
      bytes += requests_.front().image.bytes();
      batch.push_back(std::move(requests_.front()));
    }
    return batch;
  }

  void work() {
    std::optional<Lane> lane;
    while (true) {
      std::vector<Request> batch = next_batch();
      if (batch.empty()) return;
      try {
        use_device_on_this_thread();
        if (!lane) lane.emplace(library_.handle, format_);
        lane->settle(batch);
        for (Request& request : batch) request.promise.set_value(request.is_decoded);
      } catch (const std::exception&) {
        for (Request& request : batch) request.promise.set_exception(std::current_exception());
      }
    }
  }

  Library library_;
  nvjpegOutputFormat_t format_;
  std::mutex mutex_;
  std::condition_variable has_news_;
  std::deque<Request> requests_;
  bool is_ending_ = false;
  std::vector<std::thread> threads_;
};

class Nvjpeg : public NvjpegComponent {
 public:
  std::string about() const override {
    return fmt::format("JPEG decoding on the GPU, with nvJPEG {}.{}", NVJPEG_VER_MAJOR, NVJPEG_VER_MINOR);
  }

  std::unique_ptr<GpuJpegDecoder> start(bool bgr) const override { return std::make_unique<Decoder>(bgr); }
};

}  // namespace
}  // namespace foveal

FOVEAL_COMPONENT(foveal::Nvjpeg)
