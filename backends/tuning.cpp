#include "backends/tuning.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "backends/stopwatch.hpp"

namespace foveal {

struct Tuner::Choices {
  struct Choice {
    const char* name;
    int usual;
    std::vector<int> others;
    std::optional<int> chosen{};
  };
  std::vector<Choice> all;  // in the order in which kernels first asked
};

namespace {

constinit thread_local Tuner* innermost = nullptr;
constinit thread_local Tuner::Choices* in_use = nullptr;

class Using {
 public:
  explicit Using(Tuner::Choices& choices) { in_use = &choices; }
  Using(const Using&) = delete;
  Using& operator=(const Using&) = delete;
  ~Using() { in_use = nullptr; }
};

// How many times faster `trial` is after `change` than after `restore`. The two take turns, since a machine's
// speed drifts.
double speedup_of(Context& context, FunctionRef<> trial, FunctionRef<> restore, FunctionRef<> change) {
  constexpr double hopeless = 0.75;
  change();
  trial();  // loads the kernel, and warms its scratch
  std::array<double, 5> ratios{};
  for (std::size_t round = 0; round < ratios.size(); ++round) {
    restore();
    const double before = time_call(context, trial);
    change();
    ratios[round] = before / time_call(context, trial);
    if (round == 1 && std::max(ratios[0], ratios[1]) < hopeless) return ratios[1];
  }
  std::ranges::sort(ratios);
  return ratios[ratios.size() / 2];
}

}  // namespace

int tunable(const char* name, int usual, std::initializer_list<int> others) {
  if (in_use == nullptr) return usual;
  for (const auto& choice : in_use->all) {
    if (std::strcmp(choice.name, name) != 0) continue;
    return choice.chosen && std::ranges::contains(others, *choice.chosen) ? *choice.chosen : usual;
  }
  in_use->all.push_back({name, usual, others});
  return usual;
}

Tuner::Tuner() : outer_(std::exchange(innermost, this)) {}

Tuner::~Tuner() { innermost = outer_; }

Tuner* Tuner::idle() { return in_use == nullptr ? innermost : nullptr; }

void Tuner::run(Context& context, const Class& kind, FunctionRef<> trial, FunctionRef<> work) {
  const auto known = std::ranges::find(classes_, kind, [](const auto& entry) { return entry.first; });
  const bool is_new = known == classes_.end();
  Choices& choices =
      is_new ? *classes_.emplace_back(kind, std::make_unique<Choices>()).second : *known->second;
  const Using scope(choices);
  if (is_new) search(context, choices, trial);
  work();
}

// One choice at a time. Another variant may bring choices of its own, which join the end of the list.
void Tuner::search(Context& context, Choices& choices, FunctionRef<> trial) {
  constexpr double least_gain = 1.02;  // less is noise
  trial();
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile
  for (std::size_t i = 0; i < choices.all.size(); ++i) {
    const Choices::Choice asked = choices.all[i];
    std::optional<int> best;
    double gain = 1;
    for (const int value : asked.others) {
      if (value == asked.usual) continue;
      const double speedup = speedup_of(
          context, trial, [&] { choices.all[i].chosen = best; }, [&] { choices.all[i].chosen = value; });
      if (speedup < least_gain) continue;
      best = value;
      gain *= speedup;
    }
    choices.all[i].chosen = best;
    if (best) findings_.push_back({asked.name, asked.usual, *best, gain});
  }
}

}  // namespace foveal
