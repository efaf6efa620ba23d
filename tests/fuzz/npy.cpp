// A header is refused or understood, and then says the same when it is written again.
#include "core/error.hpp"
#include "ops/io/npy_header.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace foveal;
  NpyHeader header;
  try {
    header = parse_npy_header({data, size});
  } catch (const InputError&) {
    return 0;
  }
  const NpyHeader again = parse_npy_header(format_npy_header(header.dtype, header.shape));
  if (again.dtype != header.dtype || again.shape != header.shape) std::abort();
  return 0;
}
