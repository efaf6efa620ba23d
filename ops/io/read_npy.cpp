// read_npy: one sample from each .npy file.
#include "core/error.hpp"
#include "core/layout_parameter.hpp"
#include "core/registry.hpp"
#include "ops/io/list_sources.hpp"
#include "ops/io/npy.hpp"

namespace foveal {
namespace {

Schema schema() {
  return {
      .name = "read_npy",
      .summary = "Reads NumPy .npy files, one sample a file.",
      .details =
          "Reads every Foveal dtype, in either byte order and in C or Fortran order, at ranks 0 to 8, from "
          "format versions 1 to 3. Booleans read as u8. Two-byte void, which is how `ml_dtypes` saves "
          "bfloat16, reads as bf16. A file of another dtype, or shorter than its header claims, is an "
          "unreadable input. A folder is searched for `.npy` files.",
      .outputs = {{"arrays", "each file's array"}},
      .parameters = {input_path_parameter(),
                     {.name = "layout",
                      .kind = Kind::text,
                      .help = "what the axes mean, one letter each, such as NCHW; many ops need it"}}};
}

class ReadNpy : public Reader {
 public:
  explicit ReadNpy(const Parameters& parameters)
      : path_(parameters.text("path")), layout_(optional_layout(parameters)) {}

  Sources list() const override {
    constexpr std::array<std::string_view, 1> extensions{".npy"};
    return list_sources(path_, extensions);
  }

  std::vector<Sample> read(const Source& source, Context& context) const override {
    Tensor array = read_npy_source(source, context);
    array.layout = Tensor::describe(array.dtype, array.shape, layout_).layout;  // refuses another rank
    return {{array}};
  }

 private:
  std::filesystem::path path_;
  Layout layout_;
};

const bool registered = register_op<ReadNpy>(schema());

}  // namespace
}  // namespace foveal
