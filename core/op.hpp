// The three things that a step can be: an op that computes, a reader or a writer.
#pragma once

#include <functional>
#include <optional>

#include "core/batch.hpp"
#include "core/parameters.hpp"

namespace foveal {

struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// An op with its parameters set. Its constructor takes `const Parameters&` and throws ParameterError for
/// whatever the schema alone cannot catch.
///
/// Inputs come in port order: a counted port's tensors one after another, and absent optional ports left out.
/// There are as many outputs as were asked for, the first ones of the schema, and at least one.
class Op {
 public:
  virtual ~Op() = default;

  /// The shape rule, for one sample: sets each output's tensor with Tensor::describe, and throws UsageError
  /// for inputs that do not fit. It sees no data. Outputs arrive with the first input's source and geometry.
  virtual void infer(Inputs inputs, Outputs outputs) const = 0;

  /// Fills the outputs, in one launch where it can. All tensors have passed `infer`, lie in the context's
  /// memory and are dense. Some, but not all, outputs may be empty. Any may be aligned to its element only.
  virtual void run(Context& context, std::span<const Batch> inputs, std::span<const Batch> outputs) const = 0;

  /// Whether `run` reads inputs of any strides, so that they need not be made dense first.
  virtual bool reads_strides() const { return false; }

  /// Whether the first output may be the very memory of the first input.
  virtual bool runs_in_place() const { return false; }

  /// Whether it takes counted rows (core/counted_rows.hpp). Other ops never see them.
  virtual bool reads_counted() const { return false; }

  /// Whether a result depends on its sample's name, as a random draw does.
  virtual bool reads_names() const { return false; }

  /// Its ports, where they depend on its parameters in a way that no schema can say, as a model's do.
  virtual const Ports* own_ports() const { return nullptr; }

  /// What the user should be told before a job runs it on `context`; usually nothing.
  virtual std::string notice(const Context& /*context*/) const { return {}; }
};

class Sources;  // core/sources.hpp

class Reader {
 public:
  virtual ~Reader() = default;

  /// The job's inputs, sorted by name. Throws UsageError if there are none.
  virtual Sources list() const = 0;

  /// A second file that `read` takes for this input. It is guarded, and watched for changes, like the first.
  virtual std::optional<std::filesystem::path> companion(const Source& /*source*/) const { return {}; }

  /// One sample for each output port, without its source, in host memory from `context`. Called on several
  /// threads at once. Throws InputError, or UsageError for a sound file that does not fit the reader's
  /// parameters.
  virtual std::vector<Sample> read(const Source& source, Context& context) const = 0;

  /// Tensors without data, as `read` might give them, that differ in all that files can differ in. A step
  /// that refuses them all with the same words can accept no file, which is then reported before any work.
  virtual std::vector<std::vector<Tensor>> examples() const { return {}; }
};

/// One file for the results of all inputs: the head, their entries in order, and the tail.
struct CommonFile {
  std::filesystem::path path;
  std::string head{};
  std::string separator{};  // between entries that are not empty
  std::string tail{};

  /// If set, what it makes of all the entries that are not empty stands in their place. Its argument calls a
  /// function with each of them, in order.
  std::function<std::string(FunctionRef<FunctionRef<std::string_view>>)> summarise{};
};

/// Its parameter `path` names its folder, or its common file.
class Writer {
 public:
  virtual ~Writer() = default;

  /// The file that this input's result goes to, if it has one of its own.
  virtual std::optional<std::filesystem::path> destination(const Source& source) const = 0;

  virtual std::optional<CommonFile> common_file() const { return {}; }

  /// Throws UsageError if the job's inputs, those of other shards included, cannot all be written.
  virtual void check_sources(const Sources& /*sources*/) const {}

  /// Throws UsageError for a sample that cannot be written. It sees no data.
  virtual void check(Inputs /*inputs*/) const {}

  /// Writes the sample's own file, and gives its entry for the common file. The tensors are dense and in host
  /// memory. Called on several threads at once. A failure ends the run.
  virtual std::string write(Inputs inputs) const = 0;

  /// The entry of an input that has no result.
  virtual std::string skipped_entry(const Source& /*source*/, std::string_view /*reason*/) const {
    return {};
  }
};

}  // namespace foveal
