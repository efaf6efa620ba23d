#include "core/pipeline/stages.hpp"

#include <algorithm>
#include <utility>

#include "core/counted_rows.hpp"
#include "core/dispatcher.hpp"
#include "core/pipeline/timer.hpp"
#include "core/pipeline/workers.hpp"

namespace foveal {
namespace {

class InTurn : public Stages {
 public:
  InTurn(const Plan& plan, Queue queue)
      : plan_(plan), queue_(std::move(queue)), offered_(plan.batch_size()) {}

  std::vector<Loaded> read() override {
    const Timer timer(read_seconds);
    if (waiting_.empty()) load_more();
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
    std::vector<Source> sources;
    for (std::size_t turn = next_; turn < std::min(next_ + offered_, queue_.count); ++turn)
      sources.push_back(queue_.source(turn));
    hint_at_the_next(next_ + offered_);
    std::ranges::move(load_on_team(plan_, sources), std::back_inserter(waiting_));
    next_ += waiting_.size();
    offered_ =
        std::min<std::size_t>(plan_.batch_size(), 2 * waiting_.size());  // fewer, if bytes were the limit
  }

  void hint_at_the_next(std::size_t first) {
    first = std::max(first, hinted_);
    hinted_ = std::max(hinted_, std::min(next_ + 2 * offered_, queue_.count));
    if (first >= hinted_ ||
        (hint_.valid() && hint_.wait_for(std::chrono::seconds(0)) != std::future_status::ready))
      return;
    hint_ = hinter_.add([this, first, end = hinted_] {
      for (std::size_t turn = first; turn < end; ++turn) hint_at(queue_.source(turn));
    });
  }

  const Plan& plan_;
  Queue queue_;
  std::size_t next_ = 0;
  std::size_t offered_;
  std::deque<Loaded> waiting_;  // what the threads read beyond the batch's bytes
  std::optional<Results> written_;
  std::size_t hinted_ = 0;
  std::future<void> hint_;
  Workers hinter_{1};  // which only waits for the disk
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
