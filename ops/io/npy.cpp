#include "ops/io/npy.hpp"

#include <bit>

#include "core/atomic_file.hpp"
#include "core/counted_rows.hpp"
#include "core/error.hpp"
#include "ops/io/byte_order.hpp"
#include "ops/io/host_copy.hpp"
#include "ops/io/input_file.hpp"
#include "ops/io/npy_header.hpp"

namespace foveal {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

NpyHeader read_header(InputFile& file) {
  constexpr std::uint32_t longest_header = 1U << 20;
  const std::string start = file.read_up_to(std::ssize(magic));
  if (start.empty()) throw InputError("the file is empty");
  if (start.starts_with("PK")) throw InputError("is a zip archive, such as .npz; unzip it to get .npy files");
  if (start != magic) throw InputError("is not a .npy file");
  std::array<std::uint8_t, 2> version{};
  file.read(version.data(), 2);
  if (version[0] < 1 || version[0] > 3) {
    throw InputError("has .npy format version {}; versions 1 to 3 can be read", version[0]);
  }
  std::uint32_t length = 0;
  file.read(&length, version[0] == 1 ? 2 : 4);
  if (length > file.remaining()) throw InputError("the file is cut short within its header");
  if (length > longest_header) throw InputError("the .npy header is longer than the limit of 1 MiB");
  return parse_npy_header(file.read_up_to(length));
}

void check_size(const NpyHeader& header, Index available) {
  Tensor claimed;
  try {
    claimed = Tensor::describe(header.dtype, header.shape);
  } catch (const UsageError& error) {
    throw InputError("the .npy header is damaged: {}", error.what());
  }
  if (claimed.bytes() > available) {
    throw InputError("the file is cut short: {} takes {} bytes, but {} follow the header", to_string(claimed),
                     claimed.bytes(), available);
  }
}

}  // namespace

Tensor read_npy_file(const std::filesystem::path& file, Context& context) {
  return read_npy_source({file, {}}, context);
}

Tensor read_npy_source(const Source& source, Context& context) {
  InputFile input(source);
  const NpyHeader header = read_header(input);
  check_size(header, input.remaining());
  Tensor tensor = Tensor::allocate(context, Memory::host, header.dtype, header.shape);
  input.read(tensor.data, tensor.bytes(), &context);
  if (header.big_endian) swap_bytes(tensor.data, size_of(tensor.dtype), tensor.size());
  if (!header.fortran_order || tensor.size() == 0) return tensor;
  Index stride = 1;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    tensor.strides[axis] = stride;
    stride *= tensor.shape[axis];
  }
  return dense_on_this_thread(context, tensor);
}

void write_npy_file(const std::filesystem::path& file, const Tensor& tensor, bool is_for_job) {
  constexpr Index preamble = 10;  // the magic, the version and the header's length
  constexpr Index alignment = 64;
  if (tensor.memory != Memory::host) throw UsageError("only a tensor in host memory can be written");
  const Tensor dense =
      tensor.counted ? packed_rows(tensor) : dense_on_this_thread(Context::of(Backend::serial), tensor);
  std::string header = format_npy_header(dense.dtype, dense.shape);
  header.resize(round_up(preamble + std::ssize(header) + 1, alignment) - preamble, ' ');
  header.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size() & 0xFF),
                                       static_cast<char>(header.size() >> 8)};
  const std::string head = std::string(magic) + version_and_length + header;
  const std::string_view values(dense.as<char>(), dense.bytes());
  AtomicFile output(file);
  if (!is_for_job) output.keep_in_cache(head.size() + values.size());
  output.append(head);
  output.append(values);
  output.commit();
}

}  // namespace foveal
