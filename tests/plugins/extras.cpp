// A plugin with a reader, a writer, and a variant of a built-in op. The variant is wrong on purpose, so that
// tests see when it has run.
#include <cstring>

#include "ops/api/plugin.hpp"

namespace {

using namespace foveal;

struct ReadBytes : Reader {
  std::filesystem::path path;

  explicit ReadBytes(const Parameters& parameters) : path(parameters.text("path")) {}

  Sources list() const override { return list_sources(path, std::array<std::string_view, 1>{".bin"}); }

  std::vector<Sample> read(const Source& source, Context& context) const override {
    InputFile file(source);
    const Tensor bytes = Tensor::allocate(context, Memory::host, DType::u8, {file.remaining()}, Layout("W"));
    file.read(bytes.data, bytes.size());
    return {{bytes}};
  }
};

struct WriteBytes : Writer {
  OutputFolder folder;

  explicit WriteBytes(const Parameters& parameters) : folder(parameters) {}

  std::optional<std::filesystem::path> destination(const Source& source) const override {
    return folder.file_for(source, ".bin");
  }

  std::string write(Inputs inputs) const override {
    const Tensor& tensor = inputs[0].tensor;
    write_file_atomically(*destination(source_of(inputs[0])),
                          {std::string_view(tensor.as<char>(), tensor.bytes())});
    return {};
  }
};

struct FlipToStars : Variant {
  explicit FlipToStars(const Parameters& /*parameters*/) {}

  bool run(Context& /*context*/, std::span<const Batch> inputs,
           std::span<const Batch> outputs) const override {
    if (inputs[0][0].tensor.size() != 3) return false;
    for (const Sample& sample : outputs[0]) std::memset(sample.tensor.data, '*', sample.tensor.bytes());
    return true;
  }
};

std::string start() {
  register_op<ReadBytes>({.name = "read_bytes",
                          .summary = "Reads files as they are.",
                          .outputs = {{"bytes", "u8"}},
                          .parameters = {input_path_parameter()}});
  register_op<WriteBytes>({.name = "write_bytes",
                           .summary = "Writes tensors as they are.",
                           .inputs = {{"input", "any tensor"}},
                           .parameters = {OutputFolder::parameter()}});
  register_variant<FlipToStars>("flip", Backend::serial);
  return "";
}

}  // namespace

FOVEAL_PLUGIN(start);
