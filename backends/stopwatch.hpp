// Times work the way docs/performance.md describes.
#pragma once

#include "backends/context.hpp"

namespace foveal {

/// The seconds that one call of `work` takes. On a GPU its cache is flushed first, and events on the queue
/// bracket the call; on the host it is wall time.
double time_call(Context& context, FunctionRef<> work);

/// Bytes read plus bytes written each second by a plain copy far larger than any cache, on all threads.
double copy_bandwidth(Context& context);

}  // namespace foveal
