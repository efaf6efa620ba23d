#include "ops/image/value_plan.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace foveal {
namespace {

template <class List>
const auto& at_channel(const List& list, std::size_t channel) {
  return list[list.size() == 1 ? 0 : channel];
}

// Appends an entry for each of `channels`, which `convert(from, to)` fills in.
template <class T, class List, class Convert>
void spread(PooledVector<T>& table, const List& list, int channels, const Convert& convert) {
  const std::size_t first = table.size();
  table.resize(first + channels);
  for (std::size_t i = 0; i < list.size() && channels > 0; ++i) convert(list[i], table[first + i]);
  // Tables are compared and cached by their bytes, padding included.
  for (std::size_t i = list.size(); i < table.size() - first; ++i)
    std::memcpy(&table[first + i], &table[first], sizeof(T));
}

bool only_rounds(const PooledVector<ValueStep<double>>& step) {
  return std::all_of(step.begin(), step.end(),
                     [](const auto& own) { return !own.clamps && own.shift == 0 && own.scale == 1; });
}

}  // namespace

void ValuePlan::append(const Step& step) {
  for (Fill& fill : fills_) {
    fill.resize(std::max(fill.size(), step.size()), double{fill[0]});
    for (std::size_t channel = 0; channel < fill.size(); ++channel)
      fill[channel] = at_channel(step, channel)(fill[channel]);
  }
  if (step[0].rounds() || !only_rounds(step)) steps_.push_back(step);
}

void ValuePlan::add_step(std::span<const double> shift, std::span<const double> scale, DType to) {
  const bool in_float = !needs_double(dtype_) && !needs_double(to);
  const DType rounds_to = in_float && to == DType::f32 ? DType::f64 : to;
  Step step(std::max(shift.size(), scale.size()));
  for (std::size_t channel = 0; channel < step.size(); ++channel) {
    step[channel] = {at_channel(shift, channel), at_channel(scale, channel), rounds_to, in_float, false};
  }
  if (to != dtype_ || !only_rounds(step)) append(step);
  wide_ = wide_ || !in_float;
  dtype_ = to;
}

// With bounds that the dtype holds, no result needs rounding.
void ValuePlan::add_clamp(std::span<const double> low, std::span<const double> high) {
  Step step(std::max(low.size(), high.size()));
  for (std::size_t channel = 0; channel < step.size(); ++channel) {
    step[channel] = {round_to(dtype_, at_channel(low, channel)), round_to(dtype_, at_channel(high, channel)),
                     DType::f64, false, true};
  }
  append(step);
}

void ValuePlan::add_pad(std::span<const double> fill) {
  for (double& value : fills_.emplace_back(fill.begin(), fill.end())) value = round_to(dtype_, value);
}

void ValuePlan::add_resampling(Interpolation interpolation, bool antialias, bool along_depth) {
  source_fills_ = std::exchange(fills_, {});
  blends_ = interpolation != Interpolation::nearest;
  rounds_between_passes_ = antialias && !is_float(dtype_);
  const bool in_fixed_point = dtype_ == DType::u8 && !along_depth;
  if (blends_ && !in_fixed_point && dtype_ != DType::f32)
    append({{0, 1, dtype_, !needs_double(dtype_), false}});
}

void ValuePlan::reverse_channels() {
  std::ranges::for_each(fills_, std::ranges::reverse);
  std::ranges::for_each(std::span(steps_).subspan(steps_before_mix_), std::ranges::reverse);
  if (!mixes_) std::ranges::for_each(source_fills_, std::ranges::reverse);
}

void ValuePlan::mix_to_gray() {
  mixes_ = true;
  mixes_in_float_ = !needs_double(dtype_);
  steps_before_mix_ = steps_.size();
  channels_ = 1;
  for (Fill& fill : fills_) {
    double gray = 0;
    for (int lane = 0; lane < 3; ++lane)
      gray = add_to_gray(gray, lane, at_channel(fill, lane), mixes_in_float_);
    fill = {gray};
  }
  append({{0, 1, dtype_ == DType::f32 ? DType::f64 : dtype_, mixes_in_float_, false}});
}

bool ValuePlan::is_window(std::size_t count) const {
  const auto is_next = [&](std::size_t i, bool clamps) {
    const bool is_stored = i + 1 == steps_.size() && steps_[i][0].rounds_to == dtype_;
    return steps_[i][0].clamps == clamps && (!steps_[i][0].rounds() || is_stored);
  };
  std::size_t next = count > 0 && steps_[0][0].rounds_to == from_ && only_rounds(steps_[0]) ? 1 : 0;
  for (const bool clamps : {false, true, false}) next += next < count && is_next(next, clamps) ? 1 : 0;
  return next == count && !mixes_;
}

template <class Real>
Program<Real> ValuePlan::program(Context& context, Tables<Real>& tables) const {
  // The store rounds to the output's dtype, so the last step need not.
  const bool ends_in_step = steps_.size() > steps_before_mix_ && steps_.back()[0].rounds_to == dtype_;
  const std::size_t count = steps_.size() - (ends_in_step && only_rounds(steps_.back()) ? 1 : 0);
  const int lanes = mixes_ ? 3 : channels_;
  tables.steps.reserve(count * std::max(lanes, channels_));
  const std::size_t lane_steps = mixes_ ? steps_before_mix_ : count;
  bool rounds = false;
  bool clamps = false;
  for (std::size_t i = 0; i < count; ++i) {
    spread(tables.steps, steps_[i], i < lane_steps ? lanes : channels_, [&](const auto& own, auto& step) {
      std::memset(&step, 0, sizeof(step));
      step.shift = static_cast<Real>(own.shift);
      step.scale = static_cast<Real>(own.scale);
      step.rounds_to = ends_in_step && i + 1 == steps_.size() ? DType::f64 : own.rounds_to;
      step.in_float = own.in_float;
      step.clamps = own.clamps;
      rounds = rounds || step.rounds();
      clamps = clamps || step.clamps;
    });
  }

  // Doubles do not hold every i64, but they do move any 64 bits unchanged.
  const bool as_bits = from_ == DType::i64 && only_moves();
  const auto convert = [&](double value, Real& fill) {
    fill = static_cast<Real>(as_bits ? bits_as<double>(narrow<std::int64_t>(value)) : value);
  };
  for (const Fill& fill : fills_) spread(tables.fills, fill, channels_, convert);
  for (const Fill& fill : source_fills_) spread(tables.fills, fill, lanes, convert);
  const Real* fills = context.stage_constants<Real>(tables.fills);
  return {.from = as_bits ? DType::f64 : from_,
          .to = as_bits ? DType::f64 : dtype_,
          .rounds_between_passes = rounds_between_passes_,
          .rounds = rounds,
          .clamps = clamps,
          .is_window = is_window(count),
          .mixes = mixes_,
          .mixes_in_float = mixes_in_float_,
          .lanes = lanes,
          .channels = channels_,
          .lane_steps = static_cast<int>(lane_steps),
          .mixed_steps = static_cast<int>(count - lane_steps),
          .steps = context.stage_constants<ValueStep<Real>>(tables.steps),
          .fills = fills,
          .source_fills = fills + fills_.size() * channels_};
}

template Program<float> ValuePlan::program(Context&, Tables<float>&) const;
template Program<double> ValuePlan::program(Context&, Tables<double>&) const;

}  // namespace foveal
