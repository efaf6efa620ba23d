#include "ops/image/kernel/host_values.hpp"

#include <numeric>

#include "backends/runs.hpp"
#include "backends/vector_dtypes.hpp"

namespace foveal {
namespace {

// In vectors. A large block spreads the cost of looking up its steps, and leaves half of the registers free.
constexpr int large_block = 8;
constexpr int small_block = 2;

template <class T, class... Types>
constexpr bool is_among = (std::is_same_v<T, Types> || ...);

// The pairs of dtypes that have a loop of their own. Resampling gives floats.
template <class From, class To>
constexpr bool is_usual =
    (is_among<From, std::uint8_t, std::uint16_t, Half, float> && is_among<To, float, Half, BFloat16>) ||
    (std::is_same_v<From, float> && is_among<To, std::uint16_t, std::int16_t>);

template <class Real, int Count>
struct Block {
  static constexpr Index width = lane_count<Real>;

  Vector<Real> v[Count];

  // round_to
  HWY_INLINE void round(DType dtype) {
    Real low = 0;
    Real high = 0;
    with_type_within<Real>(dtype, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        low = static_cast<Real>(lowest_of<T>);
        high = static_cast<Real>(highest_of<T>);
      } else if constexpr (sizeof(T) < sizeof(Real)) {
        T stored[Count * width];
        store_vectors<Real>(v, stored);
        load_vectors<Real>(stored, v);
      }
    });
    if (is_float(dtype)) return;
    unrolled<Count>([&](int i) { v[i] = rounded_within(v[i], low, high); });
  }

  // ValueStep's call, but for the rounding. `shift(i)` and `scale(i)` give the operands of vector i.
  template <class Operand>
  HWY_INLINE void compute(const ValueStep<Real>& step, const Operand& shift, const Operand& scale) {
    if (step.clamps) {
      return unrolled<Count>([&](int i) {
        const auto raised = greater_or_first(v[i], shift(i));
        v[i] = simd::IfThenElse(simd::Lt(scale(i), raised), scale(i), raised);
      });
    }
    if constexpr (std::is_same_v<Real, double>) {
      if (step.in_float) {
        return unrolled<Count, 2>([&](int i) {
          as_doubles(ValueStep<float>::affine(as_floats(v[i], v[i + 1]), as_floats(shift(i), shift(i + 1)),
                                              as_floats(scale(i), scale(i + 1))),
                     v[i], v[i + 1]);
        });
      }
    }
    unrolled<Count>([&](int i) { v[i] = ValueStep<Real>::affine(v[i], shift(i), scale(i)); });
  }
};

template <class T>
void mix_to_gray(const T* from, Index pitch, RealOf<T>* to, Index count) {
  using Real = RealOf<T>;
  const Lanes<Real> lanes;
  for (Index i = 0; i < count && count < lane_count<Real>; ++i) {
    to[i] = 0;
    for (int lane = 0; lane < 3; ++lane)
      to[i] = add_to_gray(to[i], lane, widen<Real>(from[lane * pitch + i]), false);
  }
  for (Index next = 0; next < count && count >= lane_count<Real>; next += lane_count<Real>) {
    const Index i = std::min(next, count - lane_count<Real>);
    Vector<Real> gray = simd::Zero(lanes);
    unrolled<3>([&](int lane) {
      const Real weight = add_to_gray<Real>(0, lane, 1, false);
      gray = exact_fma<Real>(simd::Set(lanes, weight), load_widened<Real>(from + lane * pitch + i), gray);
    });
    simd::StoreU(gray, lanes, to + i);
  }
}

}  // namespace

void mix_lines_to_gray(DType dtype, const std::byte* from, Index pitch, std::byte* to, Index count) {
  with_type(dtype, [&]<class T>(T) {
    mix_to_gray(reinterpret_cast<const T*>(from), pitch, reinterpret_cast<RealOf<T>*>(to), count);
  });
}

template <class Real>
ValueLines<Real>::ValueLines(HostScratch& scratch, DType from, DType to, const ValueStep<Real>* steps,
                             int step_count, int lanes, Index interleaved)
    : from_(from),
      to_(to),
      steps_(steps),
      step_count_(step_count),
      lanes_(lanes),
      is_uniform_(has_uniform_rows(steps, step_count, lanes)),
      run_small_(&ValueLines::run_blocks<small_block>) {
  if (interleaved == 0 || is_uniform_) {
    if constexpr (std::is_same_v<Real, float>) {
      const auto only_scales = [&](int i) {
        return i >= step_count || (!steps[i * lanes].clamps && !steps[i * lanes].rounds());
      };
      if (!only_scales(0) || !only_scales(1) || step_count > 2) return;
      with_type(from, [&]<class From>(From) {
        with_type(to, [&]<class To>(To) {
          if constexpr (is_usual<From, To>) {
            is_plain_ = true;
            run_small_ = &ValueLines::run_plain<From, To>;
          }
        });
      });
    }
    return;
  }
  // With a period of whole vectors, the loads from the tables stay aligned.
  period_ = lanes < 16 ? std::lcm(lanes, lane_count<Real>) : lanes;
  table_length_ = round_up<Index>(std::min(period_ + large_block * lane_count<Real>, interleaved),
                                  small_block * lane_count<Real>);
  Real* next = tables_ = scratch.take<Real>(2 * table_length_ * step_count);
  for (int step = 0; step < step_count; ++step, next += table_length_, steps += lanes) {
    for (Index i = 0, lane = 0; i < table_length_; ++i, ++next, lane = lane + 1 == lanes ? 0 : lane + 1) {
      next[0] = steps[lane].shift;
      next[table_length_] = steps[lane].scale;
    }
  }
}

template <class Real>
typename ValueLines<Real>::Part ValueLines<Real>::rest_of(const Part& part, Index first) const {
  Part rest = part;
  rest.first = first;
  rest.to += (first - part.first) * size_of(to_);
  rest.phase = tables_ == nullptr ? 0 : first % period_;
  return rest;
}

// The part is at least one block long, and the last block overlaps the one before it.
template <class Real>
template <int Vectors>
HWY_FLATTEN HWY_NOINLINE void ValueLines<Real>::run_blocks(const Part& part) const {
  constexpr Index length = Vectors * lane_count<Real>;
  const Lanes<Real> lanes;
  const ValueStep<Real>* const first_step = steps_ + part.lane;
  const ValueStep<Real>* const end_step = first_step + Index{step_count_} * lanes_;
  const Index last = part.end - length;
  const Index turn = tables_ == nullptr ? 0 : length % period_;
  for (Index at = part.first, phase = part.phase;;) {
    Block<Real, Vectors> block{};
    with_type_within<Real>(
        from_, [&]<class T>(T) { load_vectors<Real>(reinterpret_cast<const T*>(part.from) + at, block.v); });
    Index table = phase;
    for (const ValueStep<Real>* step = first_step; step != end_step; step += lanes_) {
      if (tables_ == nullptr) {
        const auto all = [&](Real value) {
          return [vector = simd::Set(lanes, value)](int) { return vector; };
        };
        block.compute(*step, all(step->shift), all(step->scale));
      } else {
        const auto line = [&](const Real* row) {
          return [=](int i) { return simd::LoadU(lanes, row + i * lane_count<Real>); };
        };
        block.compute(*step, line(tables_ + table), line(tables_ + table + table_length_));
        table += 2 * table_length_;
      }
      if (step->rounds()) block.round(step->rounds_to);
    }
    with_type_within<Real>(to_, [&]<class T>(T) {
      T* to = reinterpret_cast<T*>(part.to) + (at - part.first);
      sizeof(T) > 1 && part.streams ? store_vectors<Real>(block.v, to, true)
                                    : store_vectors<Real>(block.v, to);
    });
    if (at == last) return;
    at += length;
    phase += turn - (phase + turn >= period_ ? period_ : 0);
    if (at > last) {
      at = last;
      phase = rest_of(part, last).phase;
    }
  }
}

// As run_blocks<small_block>.
template <class Real>
template <class From, class To>
HWY_FLATTEN void ValueLines<Real>::run_plain(const Part& part) const {
  constexpr Index length = small_block * lane_count<Real>;
  const From* from = reinterpret_cast<const From*>(part.from) + part.first;
  To* to = reinterpret_cast<To*>(part.to);
  const Index last = part.end - part.first - length;
  const auto with_steps = [&](auto steps) {
    Vector<Real> operands[2][2]{};
    for (int i = 0; i < steps; ++i) {
      operands[i][0] = simd::Set(Lanes<Real>(), steps_[i * lanes_ + part.lane].shift);
      operands[i][1] = simd::Set(Lanes<Real>(), steps_[i * lanes_ + part.lane].scale);
    }
    const auto run = [&](Index at, bool streams) {
      Vector<Real> block[small_block];
      load_vectors<Real>(from + at, block);
      for (int i = 0; i < steps; ++i) {
        for (auto& values : block) values = ValueStep<Real>::affine(values, operands[i][0], operands[i][1]);
      }
      store_vectors<Real>(block, to + at, streams);
    };
    const bool streams = part.streams;
    for (Index at = 0; at < last; at += length) run(at, streams);
    run(last, streams);
  };
  if (step_count_ == 0) return with_steps(std::integral_constant<int, 0>());
  step_count_ == 1 ? with_steps(std::integral_constant<int, 1>())
                   : with_steps(std::integral_constant<int, 2>());
}

// Does no value twice, and gives what is left.
template <class Real>
HWY_INLINE typename ValueLines<Real>::Part ValueLines<Real>::whole_blocks(Part part) const {
  const auto take = [&](Index vectors, auto run) {
    Part whole = part;
    whole.end -= (part.end - part.first) & (vectors * lane_count<Real> - 1);
    if (whole.end == whole.first) return;
    (this->*run)(whole);
    part = rest_of(part, whole.end);
  };
  if (!is_plain_) take(large_block, &ValueLines::run_blocks<large_block>);
  take(small_block, run_small_);
  return part;
}

// For less than a small block.
template <class Real>
void ValueLines<Real>::run_short(Part part) const {
  constexpr Index length = small_block * lane_count<Real>;
  const Index count = part.end - part.first;
  std::byte room[length * sizeof(Real)]{};
  std::byte results[length * sizeof(Real)];
  copy_short_run(room, part.from + part.first * size_of(from_), count * size_of(from_));
  (this->*run_small_)({part.lane, room, 0, length, results, part.phase, false});
  copy_short_run(part.to, results, count * size_of(to_));
}

template <class Real>
void ValueLines<Real>::operator()(int lane, const std::byte* from, std::byte* to, Index count) const {
  Part part{lane, from, 0, count, to, 0, false};
  if (from == to) part = whole_blocks(part);
  const Index left = count - part.first;
  if (left >= large_block * lane_count<Real> && !is_plain_) return run_blocks<large_block>(part);
  if (left >= small_block * lane_count<Real>) return (this->*run_small_)(part);
  if (left > 0) run_short(part);
}

template <class Real>
void ValueLines<Real>::stream(int lane, const std::byte* from, LineWriter& writer, Index count) const {
  writer.generate(count, size_of(to_), [&](Index first, Index end, std::byte* to, bool streams) {
    whole_blocks(rest_of({lane, from, first, end, to, 0, streams}, first));
  });
}

template class ValueLines<float>;
template class ValueLines<double>;

}  // namespace foveal
