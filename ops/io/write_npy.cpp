// write_npy: one .npy file for each sample.
#include "core/registry.hpp"
#include "ops/io/npy.hpp"
#include "ops/io/output_folder.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {
      .name = "write_npy",
      .summary = "Writes each sample as a NumPy .npy file.",
      .details =
          "The file is at the input's relative path, with the extension `.npy`. It is little-endian and in C "
          "order, and does not record the layout. NumPy loads bf16 as two-byte void: use "
          "`numpy.load(file).view(ml_dtypes.bfloat16)`.",
      .inputs = {{"input", "any tensor"}},
      .parameters = {OutputFolder::parameter()}};
}

class WriteNpy : public Writer {
 public:
  explicit WriteNpy(const Parameters& parameters) : folder_(parameters) {}

  std::optional<std::filesystem::path> destination(const Source& source) const override {
    return file_for(source);
  }

  std::string write(Inputs inputs) const override {
    write_npy_file(file_for(source_of(inputs[0])), inputs[0].tensor, true);
    return {};
  }

 private:
  std::filesystem::path file_for(const Source& source) const { return folder_.file_for(source, ".npy"); }

  OutputFolder folder_;
};

const bool registered = register_op<WriteNpy>(schema());

}  // namespace
}  // namespace foveal
