// What a kernel knows of its Program when it is compiled. Choosing dtypes at run time costs a GPU thread
// twice the registers, so the usual dtypes get a kernel of their own.
#pragma once

#include <algorithm>

#include "ops/image/kernel/job.hpp"

namespace foveal {

/// Any program.
template <class RealType>
struct AnyForm {
  using Real = RealType;
  static constexpr bool plain = false;
  static constexpr bool clamps = true;
  static constexpr bool from_integers = false;  // for certain

  template <class Body>
  static FOVEAL_FUNCTION void with_from(const Program<Real>& program, const Body& body) {
    with_type_within<Real>(program.from, body);
  }
  template <class Body>
  static FOVEAL_FUNCTION void with_to(const Program<Real>& program, const Body& body) {
    with_type_within<Real>(program.to, body);
  }
};

/// Known dtypes, and up to two steps that only shift and scale or, with Clamps, clamp. At most one pad, and
/// none before the resampling.
template <class From, class To, bool Clamps = false>
struct PlainForm {
  using Real = float;
  static constexpr bool plain = true;
  static constexpr bool clamps = Clamps;
  static constexpr bool from_integers = std::is_integral_v<From>;

  template <class Body>
  static FOVEAL_FUNCTION void with_from(const Program<float>& /*program*/, const Body& body) {
    body(From{});
  }
  template <class Body>
  static FOVEAL_FUNCTION void with_to(const Program<float>& /*program*/, const Body& body) {
    body(To{});
  }
};

/// A plain program's steps for one lane, to be held in registers.
class PlainSteps {
 public:
  static constexpr int most = 2;

  PlainSteps() = default;
  FOVEAL_FUNCTION PlainSteps(const Program<float>& program, int lane) {
    FOVEAL_UNROLL
    for (int step = 0; step < most; ++step) {
      if (step >= program.lane_steps) continue;
      shifts_[step] = program.lane_step(step, lane).shift;
      scales_[step] = program.lane_step(step, lane).scale;
    }
  }

  FOVEAL_FUNCTION float operator()(float value) const {
    FOVEAL_UNROLL
    for (int step = 0; step < most; ++step)
      value = ValueStep<float>::affine(value, shifts_[step], scales_[step]);
    return value;
  }

 private:
  float shifts_[most]{0, 0};
  float scales_[most]{1, 1};
};

inline bool is_plain(const Program<float>& program, std::span<const ImageJob> jobs, bool may_clamp = false) {
  const auto has_few_pads = [](const ImageJob& job) {
    return job.x.frames.pads <= 1 && job.x.source_frames.pads == 0;
  };
  return program.lane_steps <= PlainSteps::most && !program.mixes && !program.rounds &&
         (may_clamp || !program.clamps) && std::all_of(jobs.begin(), jobs.end(), has_few_pads);
}

/// Calls `body(Form{})` with the form that suits a program on u8 images.
template <class Body>
auto with_u8_form(const Program<float>& program, std::span<const ImageJob> jobs, const Body& body) {
  if (is_plain(program, jobs)) {
    if (program.to == DType::f32) return body(PlainForm<std::uint8_t, float>{});
    if (program.to == DType::f16) return body(PlainForm<std::uint8_t, Half>{});
    if (program.to == DType::u8) return body(PlainForm<std::uint8_t, std::uint8_t>{});
  }
  return body(AnyForm<float>{});
}

/// The fill of a pixel in the border.
template <class Form>
FOVEAL_FUNCTION typename Form::Real fill_at(const Program<typename Form::Real>& program, const ImageJob& job,
                                            int channel, int y, int x) {
  return program.fill(Form::plain ? 1 : greater(greater(job.y.frames.layer(y), job.x.frames.layer(x)), 1),
                      channel);
}

}  // namespace foveal
