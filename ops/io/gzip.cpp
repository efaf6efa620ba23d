#include "ops/io/gzip.hpp"

#include <algorithm>

#include "core/atomic_file.hpp"
#include "core/error.hpp"

namespace foveal {
namespace {

constexpr Index piece_bytes = Index{256} << 10;

}  // namespace

GzipInput::GzipInput(const Source& source) : file_(source) {
  const bool is_compressed = file_.read_up_to(2) == "\x1F\x8B";
  file_.seek(0);
  if (!is_compressed) return;
  inflater_.emplace(Wrapper::gzip, [this] {
    compressed_.resize(std::min(piece_bytes, file_.remaining()));
    file_.read(compressed_.data(), std::ssize(compressed_));
    return Inflater::Input(compressed_);
  });
}

Index GzipInput::most_remaining() const {
  constexpr Index best_ratio = 1032;  // of deflate
  return inflater_ ? (file_.remaining() + inflater_->most_held()) * best_ratio : file_.remaining();
}

void GzipInput::read(void* to, Index bytes, const Context* team) {
  inflater_ ? inflater_->read(to, bytes) : file_.read(to, bytes, team);
}

void GzipInput::skip(Index bytes) {
  std::string ignored(std::min(bytes, piece_bytes), '\0');
  for (; bytes > 0; bytes -= piece_bytes) read(ignored.data(), std::min(bytes, piece_bytes));
}

void GzipInput::finish() {
  if (inflater_) inflater_->finish(most_remaining());
}

void write_gzip_atomically(const std::filesystem::path& file, std::initializer_list<std::string_view> parts) {
  AtomicFile output(file);
  Deflater deflater(Wrapper::gzip, [&](std::string_view bytes) { output.append(bytes); });
  for (const std::string_view& part : parts) deflater.add(part, &part + 1 == parts.end());
  output.commit();
}

}  // namespace foveal
