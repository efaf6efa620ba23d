// Takes lines of values through value steps on the host.
#pragma once

#include <algorithm>

#include "backends/host_loops.hpp"
#include "backends/lines.hpp"
#include "ops/image/kernel/job.hpp"

namespace foveal {

/// Whether each of `rows` rows of `length` entries repeats its first, bit for bit.
template <class T>
bool has_uniform_rows(const T* table, int rows, Index length) {
  for (int row = 0; row < rows && length > 1; ++row, table += length) {
    const auto* bytes = reinterpret_cast<const std::byte*>(table);
    if (std::memcmp(bytes, bytes + sizeof(T), (length - 1) * sizeof(T)) != 0) return false;
  }
  return true;
}

/// A block of values is loaded, taken through all steps and stored without leaving the registers. The dtypes
/// and steps are looked up for each block, so that one loop serves them all; only the usual few have their
/// own.
template <class Real>
class ValueLines {
 public:
  /// `steps` is [step_count][lanes]. A line holds one lane, or else at most `interleaved` values of all lanes
  /// in turn.
  ValueLines(HostScratch& scratch, DType from, DType to, const ValueStep<Real>* steps, int step_count,
             int lanes, Index interleaved);

  bool is_copy() const { return from_ == to_ && step_count_ == 0; }
  bool treats_lanes_alike() const { return is_uniform_; }

  /// `to` may be `from`.
  void operator()(int lane, const std::byte* from, std::byte* to, Index count) const;

  /// For results of at least two bytes, which fill at least a cache line.
  void stream(int lane, const std::byte* from, LineWriter& writer, Index count) const;

 private:
  // Values [first, end) of a line, and where the first of them goes.
  struct Part {
    int lane;
    const std::byte* from;
    Index first;
    Index end;
    std::byte* to;
    Index phase;  // where the first lies in the tables
    bool streams;
  };

  Part rest_of(const Part& part, Index first) const;
  Part whole_blocks(Part part) const;
  void run_short(Part part) const;

  template <int Vectors>
  void run_blocks(const Part& part) const;
  template <class From, class To>
  void run_plain(const Part& part) const;

  DType from_;
  DType to_;
  const ValueStep<Real>* steps_;
  int step_count_;
  int lanes_;
  bool is_uniform_;
  bool is_plain_ = false;  // at most two steps that only shift and scale, between the usual dtypes
  void (ValueLines::*run_small_)(const Part&) const;
  Real* tables_ = nullptr;  // for lanes in turn that differ: [step][shifts, scales][table_length_]
  Index table_length_ = 0;
  Index period_ = 0;  // of the tables
};

/// add_to_gray, over three lines that lie `pitch` elements apart. `to` has the RealOf of `dtype`.
void mix_lines_to_gray(DType dtype, const std::byte* from, Index pitch, std::byte* to, Index count);

}  // namespace foveal
