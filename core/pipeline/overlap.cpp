// The stages of a GPU job. Workers read, decode and upload ahead of the kernels, and download and write
// behind them, as far as a count and a number of bytes allow.
#include <algorithm>
#include <list>
#include <utility>

#include "core/pipeline/stages.hpp"
#include "core/pipeline/timer.hpp"
#include "core/pipeline/workers.hpp"

namespace foveal {
namespace {

Index bytes_of(const Batches& batches) {
  Index bytes = 0;
  for (const Batch& batch : batches) {
    for (const Sample& sample : batch) bytes += sample.tensor.data == nullptr ? 0 : sample.tensor.bytes();
  }
  return bytes;
}

// Large photos keep a hardware decoder busy only if it may run far ahead of the slowest core.
Index most_bytes_ahead(const Plan& plan) {
  const auto& device = runtime_info().device;
  return std::clamp<Index>(device ? device->memory_bytes / 8 : 0, 2 * plan.batch_bytes(),
                           6 * plan.batch_bytes());
}

class Overlapping : public Stages {
 public:
  Overlapping(const Plan& plan, Queue queue) : plan_(plan), queue_(std::move(queue)) {}

  // A hardware decoder's time shows only as waiting.
  std::vector<Loaded> read() override {
    std::vector<Loaded> batch = next_batch();
    read_seconds = std::max(busy_reading_.load(), awaiting_reads_.load());
    return batch;
  }

  void write(Results results) override {
    Writing& writing = behind_.emplace_back(Writing{std::move(results)});
    writing.bytes = bytes_of(writing.results.values);
    if (std::ranges::all_of(writing.results.values, &Batch::empty)) return;
    for (std::size_t sample = 0; sample < writing.results.records.size(); ++sample) {
      writing.tasks.push_back(workers_.add([this, &writing, sample] {
        const Timer timer(write_seconds, workers_.most());
        write_sample(writing.results, sample, *downloads_);
      }));
    }
  }

  void collect(bool all, FunctionRef<Results&> use) override {
    std::exception_ptr failure;
    for (; !behind_.empty() && (all || failure || is_far_behind() || is_written(behind_.front()));
         behind_.pop_front()) {
      Writing& writing = behind_.front();
      for (const std::future<void>& task : writing.tasks) task.wait();
      try {
        for (std::future<void>& task : writing.tasks) task.get();
        use(writing.results);
      } catch (const std::exception&) {
        if (!failure) failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  }

 private:
  struct Slot {
    std::future<void> task;
    Loaded loaded{};
  };

  struct Writing {
    Results results;
    Index bytes = 0;
    std::vector<std::future<void>> tasks{};
  };

  std::vector<Loaded> next_batch() {
    const Timer timer(awaiting_reads_);
    std::vector<Loaded> batch;
    for (Index bytes = 0;
         std::ssize(batch) < plan_.batch_size() && bytes < plan_.batch_bytes() && taken_ < queue_.count;) {
      batch.push_back(take());
      bytes += batch.back().bytes;
    }
    std::vector<std::future<void>> tasks;
    for (Loaded* input : await(batch))
      tasks.push_back(workers_.add([this, input] { *input = load(plan_, input->source, *uploads_, false); }));
    for (const std::future<void>& task : tasks) task.wait();
    for (std::future<void>& task : tasks) task.get();
    return batch;
  }

  Loaded take() {
    std::unique_lock lock(mutex_);
    read_ahead();
    Slot& first = ahead_.front();
    lock.unlock();
    first.task.get();
    lock.lock();
    Loaded loaded = std::move(first.loaded);
    ahead_.pop_front();
    ++taken_;
    bytes_ahead_ -= bytes_of(loaded.ports);
    read_ahead();
    return loaded;
  }

  // With the mutex held. An input's size is known only once it is read, so no more begin than there are
  // workers.
  void read_ahead() {
    // A GPU's JPEG decoder needs a few hundred at once.
    const auto most =
        static_cast<std::size_t>(std::max<Index>({2 * plan_.batch_size(), 4 * workers_.most(), 512}));
    while (reading_ < workers_.most() && ahead_.size() < most && bytes_ahead_ < most_bytes_ahead_ &&
           taken_ + ahead_.size() < queue_.count) {
      const std::size_t turn = taken_ + ahead_.size();
      Slot& slot = ahead_.emplace_back();
      ++reading_;
      slot.task = workers_.add([this, &slot, turn] {
        const Timer timer(busy_reading_, workers_.most());
        slot.loaded = load(plan_, queue_.source(turn), *uploads_);
        const std::lock_guard lock(mutex_);
        --reading_;
        bytes_ahead_ += bytes_of(slot.loaded.ports);
        read_ahead();
      });
    }
  }

  static bool is_written(const Writing& writing) {
    return std::ranges::all_of(writing.tasks, [](const std::future<void>& task) {
      return task.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
  }

  // The newest batch does not count, so that the next is computed while it is written.
  bool is_far_behind() const {
    Index samples = 0;
    Index bytes = 0;
    for (auto writing = behind_.begin(); std::next(writing) != behind_.end(); ++writing) {
      samples += std::ssize(writing->tasks);
      bytes += writing->bytes;
    }
    return samples > 2 * workers_.most() || bytes > plan_.batch_bytes();
  }

  const Plan& plan_;
  Queue queue_;
  Index most_bytes_ahead_ = most_bytes_ahead(plan_);
  std::unique_ptr<Context> uploads_ = Context::on_new_stream();
  std::unique_ptr<Context> downloads_ = Context::on_new_stream();

  std::mutex mutex_;  // for these four
  std::deque<Slot> ahead_;
  std::size_t taken_ = 0;
  int reading_ = 0;
  Index bytes_ahead_ = 0;

  std::atomic<double> busy_reading_ = 0;
  std::atomic<double> awaiting_reads_ = 0;
  std::list<Writing> behind_;
  // Last, so that they end first. Even on one core, one can work while another waits for the disk.
  Workers workers_{std::max(runtime_info().host_threads, 2)};
};

}  // namespace

std::unique_ptr<Stages> overlapping_stages(const Plan& plan, Stages::Queue queue) {
  return std::make_unique<Overlapping>(plan, std::move(queue));
}

}  // namespace foveal
