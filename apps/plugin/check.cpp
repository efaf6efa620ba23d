// check_solarize PLUGIN_FILE: runs the plugin's op on every backend, and exits with 1 if a value is wrong.
#include <cstdio>
#include <foveal/foveal.hpp>
#include <numeric>

namespace {

bool is_right_on(foveal::Backend backend) {
  std::vector<std::uint8_t> levels(1000);
  std::iota(levels.begin(), levels.end(), 0);
  const foveal::Pipeline pipeline({{"solarize", {{"threshold", 100}}}}, {.backend = backend});
  const foveal::Batch ragged{{foveal::borrow(levels.data(), {10, 100})},
                             {foveal::borrow(levels.data(), {3, 70})}};
  bool is_right = true;
  for (const foveal::Sample& result : pipeline.to_host(pipeline.run(ragged))) {
    for (foveal::Index i = 0; i < result.tensor.size(); ++i)
      is_right =
          is_right && result.tensor.as<std::uint8_t>()[i] == (levels[i] < 100 ? levels[i] : 255 - levels[i]);
  }
  std::printf("solarize on %s: %s\n", std::string(name_of(backend)).c_str(), is_right ? "right" : "WRONG");
  return is_right;
}

}  // namespace

int main(int count, char** words) {
  try {
    if (count != 2) throw std::invalid_argument("usage: check_solarize PLUGIN_FILE");
    foveal::load_plugin_file(words[1]);
    return std::ranges::all_of(foveal::built_backends(), is_right_on) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
