#pragma once

namespace foveal {

/// An Op may be this too: on the host it can run within a task, on several threads at once, and gains nothing
/// from a batch. A host job of only such ops takes each input from its file to its results on one thread.
struct RunsOnAnyThread {};

}  // namespace foveal
