// A model loaded into ONNX Runtime. Only session.cpp sees the runtime's headers.
#pragma once

#include <filesystem>
#include <optional>

#include "core/tensor.hpp"

namespace foveal::onnx {

/// The length of an axis that the model leaves open.
inline constexpr Index any_length = -1;

/// An input or output, as the model declares it.
struct ModelPort {
  std::string name;
  std::optional<DType> dtype{};           // none for what Foveal cannot hold, such as text or a sequence
  Dims shape{};                           // empty for a scalar, and where the rank is open too
  std::vector<std::string> axis_names{};  // one an axis; may be empty
};

struct Signature {
  std::vector<ModelPort> inputs;
  std::vector<ModelPort> outputs;
};

struct SessionOptions {
  bool on_cuda = false;
  int threads = 1;
  bool optimised = true;  // slower to load, and faster to run
};

/// What the runtime throws.
class RuntimeError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::string runtime_version();
bool runtime_has_cuda();

class Session {
 public:
  /// Throws RuntimeError.
  Session(const std::filesystem::path& file, const SessionOptions& options);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  const SessionOptions& options() const { return options_; }
  const Signature& signature() const { return signature_; }

  /// The first `output_count` outputs, complete, in the memory of the first input. The inputs are dense and
  /// complete, and are read in place. Throws RuntimeError.
  std::vector<Tensor> run(std::span<const Tensor> inputs, std::size_t output_count) const;

 private:
  struct Runtime;

  SessionOptions options_;
  Signature signature_;
  std::unique_ptr<Runtime> runtime_;
};

}  // namespace foveal::onnx
