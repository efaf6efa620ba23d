// For a reader that can work faster if it knows the job: what it is told, and what it may leave for later.
#pragma once

#include "core/op.hpp"

namespace foveal {

struct Reading {
  /// Whether the pipeline shrinks `full` so far that `coarse`, the same at a lower resolution, does as well.
  /// Each has one sample a port, without data; the geometry of `coarse` says how it was reduced.
  std::function<bool(const std::vector<Sample>& full, const std::vector<Sample>& coarse)> may_coarsen{};

  /// Whether the first output may come from unread_image (core/regions.hpp).
  bool may_leave_unread = false;

  /// Where `may_defer`, a reader may set `await` and give tensors whose data is still on its way. It is
  /// called before that is used, on the thread that started Kokkos. If it gives false, the input is read
  /// again without.
  bool may_defer = false;
  std::function<bool()> await{};
};

/// A Reader may be this too.
class JobReader {
 public:
  virtual ~JobReader() = default;

  /// As Reader::read, but on a GPU context the tensors may be in device memory, with any strides.
  virtual std::vector<Sample> read_for_job(const Source& source, Context& context,
                                           Reading& reading) const = 0;

  /// As Reader::examples, for just these files.
  virtual std::vector<std::vector<Tensor>> examples_among(const Sources& sources) const = 0;
};

}  // namespace foveal
