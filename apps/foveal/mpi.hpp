// mpirun ends all ranks as soon as one exits with anything but 0, as one does that has skipped a file. So
// under it the ranks end together.
#pragma once

#include "core/component.hpp"

namespace foveal::command {

class MpiComponent : public Component {
 public:
  /// Returns false, having done nothing, unless this MPI's own launcher started the process.
  virtual bool join() const = 0;

  /// Waits for all ranks, without keeping a core busy, and gives the greatest of their values.
  virtual int leave(int value) const = 0;
};

}  // namespace foveal::command
