// HDF5's C interface with owners, exceptions and a lock. Only the hdf5 component includes it.
#pragma once

#include <hdf5.h>

#include <array>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "core/error.hpp"

namespace foveal::hdf5 {

/// Every call is made within one, since HDF5 is often built for a single thread, and prints its errors.
class Session {
 public:
  Session() {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }

 private:
  static inline std::mutex mutex_;
  std::lock_guard<std::mutex> lock_{mutex_};
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// Throws InputError, with the innermost cause, if the call that gave `status` failed.
template <class Status>
Status checked(Status status) {
  if (status >= 0) return status;
  std::string cause;
  const auto take = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take, &cause);
  throw InputError("HDF5 says: {}", cause.substr(0, cause.find('\n')));
}

/// Owns a file, dataset, type, space, attribute or property list.
class Id {
 public:
  explicit Id(hid_t id) : id_(checked(id)) {}
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;
  ~Id() { H5Idec_ref(id_); }

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

/// False, and nothing is read, unless the attribute has exactly so many numbers.
inline bool read_numbers(hid_t object, const char* name, std::span<double> numbers) {
  if (H5Aexists(object, name) <= 0) return false;
  const Id attribute(H5Aopen(object, name, H5P_DEFAULT));
  return H5Sget_simple_extent_npoints(Id(H5Aget_space(attribute))) == std::ssize(numbers) &&
         H5Aread(attribute, H5T_NATIVE_DOUBLE, numbers.data()) >= 0;
}

/// Empty unless the attribute is one string.
inline std::string read_text(hid_t object, const char* name) {
  if (H5Aexists(object, name) <= 0) return {};
  const Id attribute(H5Aopen(object, name, H5P_DEFAULT));
  const Id type(H5Aget_type(attribute));
  if (H5Tget_class(type) != H5T_STRING || H5Sget_simple_extent_npoints(Id(H5Aget_space(attribute))) != 1)
    return {};
  if (H5Tis_variable_str(type) > 0) {
    char* text = nullptr;
    checked(H5Aread(attribute, type, static_cast<void*>(&text)));
    const std::unique_ptr<char, decltype(&H5free_memory)> owner(text, H5free_memory);
    return text == nullptr ? "" : text;
  }
  constexpr std::size_t longest = 256;
  if (H5Tget_size(type) >= longest) return {};
  std::array<char, longest> text{};
  checked(H5Aread(attribute, type, text.data()));
  return text.data();
}

inline void write_numbers(hid_t object, const char* name, std::initializer_list<hsize_t> shape,
                          const double* numbers) {
  const Id space(H5Screate_simple(static_cast<int>(shape.size()), shape.begin(), nullptr));
  const Id attribute(H5Acreate2(object, name, H5T_IEEE_F64LE, space, H5P_DEFAULT, H5P_DEFAULT));
  checked(H5Awrite(attribute, H5T_NATIVE_DOUBLE, numbers));
}

/// Of variable length, which h5py gives as `str`.
inline void write_text(hid_t object, const char* name, std::string_view text) {
  const Id type(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(type, H5T_VARIABLE));
  const Id attribute(H5Acreate2(object, name, type, Id(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT));
  const std::string terminated(text);
  const char* letters = terminated.c_str();
  checked(H5Awrite(attribute, type, static_cast<const void*>(&letters)));
}

}  // namespace foveal::hdf5
