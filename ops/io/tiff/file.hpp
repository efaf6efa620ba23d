// A TIFF file open for reading, and what libtiff has to say about it.
#pragma once

#include <tiffio.h>

#include <array>
#include <memory>

#include "ops/io/input_file.hpp"

namespace foveal::tiff {

/// Keeps the messages of one file from being printed.
class Messages {
 public:
  Messages();
  Messages(const Messages&) = delete;
  Messages& operator=(const Messages&) = delete;

  /// To open the file with. This object must outlive it.
  TIFFOpenOptions* options() const { return options_.get(); }

  /// The first error since `clear`, or the first warning that means lost pixels; empty if there was none.
  std::string_view fault() const { return fault_.data(); }
  void note(std::string_view fault);
  void clear() { fault_[0] = '\0'; }

 private:
  static int on_error(TIFF* tiff, void* self, const char* module, const char* format, va_list values);
  static int on_warning(TIFF* tiff, void* self, const char* module, const char* format, va_list values);

  std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options_;
  std::array<char, 256> fault_{};
};

using Handle = std::unique_ptr<TIFF, decltype(&TIFFCleanup)>;

/// For one thread at a time. It has a current page, at first the file's first. Failures are InputErrors.
class File {
 public:
  explicit File(const Source& source);

  TIFF* get() const { return tiff_.get(); }
  InputFile& bytes() { return input_; }
  Messages& messages() { return messages_; }

  /// Whether libtiff has asked for bytes past the end. Among tags it takes that for their absence.
  bool ended_too_soon() const { return ended_too_soon_; }

  void go_to(std::uint64_t page_offset);

  /// Fills a dense tensor with the uncompressed values from `offset` on.
  void read_values(Index offset, const Tensor& to);

  /// Throws what libtiff last complained of.
  [[noreturn]] void fail() const;

  /// A tag of the current page that has one value, of type T.
  template <class T>
  T tag(std::uint32_t number, T if_absent) const {
    TIFFGetField(get(), number, &if_absent);
    return if_absent;
  }

 private:
  static tmsize_t read(thandle_t self, void* to, tmsize_t bytes);
  static toff_t seek(thandle_t self, toff_t offset, int whence);

  InputFile input_;
  toff_t position_ = 0;
  bool ended_too_soon_ = false;
  Messages messages_;
  Handle tiff_{nullptr, TIFFCleanup};
};

}  // namespace foveal::tiff
