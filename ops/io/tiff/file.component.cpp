#include "ops/io/tiff/file.hpp"

#include <algorithm>
#include <cstdio>

#include "core/error.hpp"
#include "ops/io/byte_order.hpp"

namespace foveal::tiff {

Messages::Messages() : options_(TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree) {
  if (!options_) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options(), on_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options(), on_warning, this);
}

void Messages::note(std::string_view fault) {
  if (fault_[0] == '\0') fault_[fault.copy(fault_.data(), fault_.size() - 1)] = '\0';
}

int Messages::on_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                       va_list values) {
  auto& fault = static_cast<Messages*>(self)->fault_;
  if (fault[0] == '\0') std::vsnprintf(fault.data(), fault.size(), format, values);
  return 1;  // or libtiff would go on to print it
}

// These parts make up what a file lacks, and only warn.
int Messages::on_warning(TIFF* tiff, void* self, const char* module, const char* format, va_list values) {
  const std::string_view part = module == nullptr ? "" : module;
  const bool is_damage = part == "JPEGLib" || part.starts_with("Fax") || part == "TIFFFetchStripThing";
  return is_damage ? on_error(tiff, self, module, format, values) : 1;
}

File::File(const Source& source) : input_(source) {
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t self) -> toff_t { return static_cast<File*>(self)->input_.size(); };
  // Not mapped into memory; a lone uncompressed strip is cut into small ones; offsets are read when needed.
  tiff_.reset(TIFFClientOpenExt("TIFF", "rmCO", this, read, write, seek, close, size, nullptr, nullptr,
                                messages_.options()));
  if (!tiff_) fail();
}

void File::go_to(std::uint64_t page_offset) {
  messages_.clear();
  if (TIFFSetSubDirectory(get(), page_offset) == 0 || page_offset == 0) fail();
}

void File::read_values(Index offset, const Tensor& to) {
  input_.seek(offset);
  input_.read(to.data, to.bytes());
  if (TIFFIsByteSwapped(get()) != 0) swap_bytes(to.data, size_of(to.dtype), to.size());
}

void File::fail() const {
  const std::string_view cause = messages_.fault();
  throw InputError("the TIFF is cut short or damaged{}{}", cause.empty() ? "" : ": ", cause);
}

tmsize_t File::read(thandle_t self, void* to, tmsize_t bytes) {
  File& file = *static_cast<File*>(self);
  const auto size = static_cast<toff_t>(file.input_.size());
  const auto left = static_cast<tmsize_t>(size - std::min(file.position_, size));
  file.ended_too_soon_ = file.ended_too_soon_ || bytes > left;
  bytes = std::min(bytes, left);
  if (bytes <= 0) return 0;
  try {
    file.input_.seek(static_cast<Index>(file.position_));
    file.input_.read(to, bytes);
  } catch (const InputError& error) {
    file.messages_.note(error.what());  // an exception may not pass through C
    return -1;
  }
  file.position_ += bytes;
  return bytes;
}

toff_t File::seek(thandle_t self, toff_t offset, int whence) {
  File& file = *static_cast<File*>(self);
  if (whence == SEEK_CUR) offset += file.position_;
  if (whence == SEEK_END) offset += file.input_.size();
  return file.position_ = offset;
}

}  // namespace foveal::tiff
