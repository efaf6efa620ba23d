// A model's file: what it takes and gives, and where it runs.
#pragma once

#include <map>

#include "ops/onnx/session.hpp"

namespace foveal::onnx {

enum class Provider : std::uint8_t { automatic, cpu, cuda };

using Shapes = std::vector<Dims>;

/// The shapes as one list of numbers, to sort by.
std::vector<Index> key_of(const Shapes& shapes);

/// Safe to use from several threads.
class Model {
 public:
  /// Needs no backend. Throws ParameterError.
  Model(std::filesystem::path file, Provider provider);

  const Signature& signature() const { return signature_; }

  struct Placement {
    std::shared_ptr<const Session> session;
    std::string why_on_cpu;  // for a GPU job whose model is not on the GPU
  };

  /// Loads the model for a job on `context`, unless that is done. Throws UsageError.
  Placement place(const Context& context) const;

  /// The shapes of the first outputs, found by running the model once on blank inputs of these shapes. Throws
  /// RuntimeError.
  Shapes try_shapes(const Shapes& inputs, std::size_t output_count) const;

 private:
  struct Trial {
    Shapes outputs{};
    std::string error{};
  };

  std::shared_ptr<const Session> load(const SessionOptions& options) const;
  Trial run_blank(const Shapes& inputs, std::size_t output_count) const;

  std::filesystem::path file_;
  Provider provider_;
  Signature signature_;

  mutable std::mutex mutex_;
  mutable Placement placement_;
  mutable std::optional<Backend> placed_for_;
  mutable std::map<std::vector<Index>, Trial> trials_;
};

}  // namespace foveal::onnx
