#include "core/pipeline/stages.hpp"

#include <algorithm>
#include <utility>

#include "core/counted_rows.hpp"
#include "core/dispatcher.hpp"
#include "core/pipeline/read_ahead.hpp"
#include "core/pipeline/timer.hpp"

namespace foveal {
namespace {

class InTurn : public Stages {
 public:
  InTurn(const Plan& plan, Queue queue)
      : plan_(plan), queue_(std::move(queue)), offered_(plan.batch_size()) {}

  std::vector<Loaded> read() override {
    // Fewer inputs would leave threads idle, which can instead share the kernels of a batch.
    const bool are_many = queue_.count - next_ >= std::size_t{4} * plan_.context().concurrency();
    if (waiting_.empty() && !failure_) are_many&& queue_.finish ? finish_more() : load_more();
    if (waiting_.empty() && failure_) std::rethrow_exception(failure_);
    std::vector<Loaded> batch;
    for (Index bytes = 0; !waiting_.empty() && bytes < plan_.batch_bytes(); waiting_.pop_front()) {
      bytes += waiting_.front().bytes;
      batch.push_back(std::move(waiting_.front()));
    }
    return batch;
  }

  void write(Results results) override {
    const Timer timer(write_seconds);
    plan_.context().run_tasks({"foveal::write", "one task a sample"}, std::ssize(results.records),
                              [&](Index sample) { write_sample(results, sample, choose_context({})); });
    written_ = std::move(results);
  }

  void collect(bool /*all*/, FunctionRef<Results&> use) override {
    if (auto results = std::exchange(written_, {})) use(*results);
  }

 private:
  void load_more() {
    const Timer timer(read_seconds);
    std::vector<Source> sources;
    for (std::size_t turn = next_; turn < std::min(next_ + offered_, queue_.count); ++turn)
      sources.push_back(queue_.source(turn));
    ahead_.beside([&] { std::ranges::move(load_on_team(plan_, sources), std::back_inserter(waiting_)); },
                  next_ + offered_, offered_);
    next_ += waiting_.size();
    offered_ =
        std::min<std::size_t>(plan_.batch_size(), 2 * waiting_.size());  // fewer, if bytes were the limit
  }

  // An input's data stays in one core's cache, and the threads meet only when the round ends. An input that
  // is too large for each thread to hold one ends it early, and is left for a batch.
  void finish_more() {
    constexpr std::size_t most_inputs = 4096;
    const int threads = plan_.context().concurrency();
    std::vector<std::optional<Loaded>> round(std::min(queue_.count - next_, most_inputs));
    std::atomic<std::size_t> taken = 0;
    const auto start = std::chrono::steady_clock::now();
    const auto take_one = [&](std::size_t i) {
      Loaded input;
      ahead_.beside(
          [&] {
            const Timer timer(read_seconds, threads);
            input = load(plan_, queue_.source(next_ + i), plan_.context(), false);
          },
          next_ + taken, std::max<std::size_t>(offered_, threads));
      const bool fits = input.bytes <= plan_.batch_bytes() / threads;
      if (fits && !input.problem) {
        input.finished = queue_.finish(next_ + i, input);
        input.ports.clear();
        input.bytes = 0;
      }
      round[i] = std::move(input);
      return fits;
    };
    // The threads end at different times, which costs little once each has done many.
    const auto has_time = [&](std::size_t count) {
      const auto elapsed = std::chrono::steady_clock::now() - start;
      return elapsed < std::chrono::milliseconds(count < std::size_t{32} * threads ? 5000 : 250) &&
             (queue_.stop == nullptr || !*queue_.stop);
    };
    std::atomic<bool> goes_on = true;
    try {
      plan_.context().run_tasks({"foveal::finish", "each thread takes a file at a time"}, threads,
                                [&](Index) {
                                  for (std::size_t i = 0; goes_on && (i = taken++) < round.size();) {
                                    try {
                                      if (!take_one(i) || !has_time(i)) goes_on = false;
                                    } catch (const std::exception&) {
                                      goes_on = false;
                                      throw;
                                    }
                                  }
                                });
    } catch (const std::exception&) {
      failure_ = std::current_exception();  // for when those before it have been recorded
    }
    for (std::size_t i = 0; i < round.size() && round[i]; ++i) waiting_.push_back(std::move(*round[i]));
    next_ += waiting_.size();
  }

  const Plan& plan_;
  Queue queue_;
  std::size_t next_ = 0;
  std::size_t offered_;
  std::deque<Loaded> waiting_;  // what the threads read beyond the batch's bytes
  std::optional<Results> written_;
  std::exception_ptr failure_;
  ReadAhead ahead_{queue_};
};

}  // namespace

void write_sample(Results& results, std::size_t sample, Context& context) {
  InputRecord& record = results.records[sample].second;
  Values on_host(results.values.size());
  for (std::size_t value = 0; value < on_host.size(); ++value) {
    if (results.values[value].empty()) continue;
    on_host[value] = dense_in(context, Memory::host, Batch{results.values[value][sample]});
    if (const Tensor& tensor = on_host[value][0].tensor; tensor.counted)
      record.images_cut = std::max(record.images_cut, images_cut(tensor));
  }
  for (const auto& [step, has_common_file] : results.writers) {
    const Batches inputs = select(on_host, step->inputs);
    std::string entry = step->writer->write({inputs, 0});
    if (has_common_file) record.entries.push_back(std::move(entry));
  }
}

std::unique_ptr<Stages> stages_in_turn(const Plan& plan, Stages::Queue queue) {
  return std::make_unique<InTurn>(plan, std::move(queue));
}

}  // namespace foveal
