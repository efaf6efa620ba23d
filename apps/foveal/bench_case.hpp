// One measurement of `foveal bench`.
#pragma once

#include "apps/foveal/commands.hpp"
#include "backends/tuning.hpp"
#include "core/tensor.hpp"

namespace foveal::command {

/// The options, as typed.
struct BenchCase {
  std::string name;  // an op's, or a pipeline's file
  Words assignments;
  Words shapes;
  Words dtypes;
  Words layouts;
  Words files;
  std::vector<Tensor> arrays;  // what the files hold, once they are read
  std::optional<std::string> outputs;
  std::optional<std::string> warmup;
  std::optional<std::string> repeat;
  std::optional<std::string> copy_bandwidth;
  std::optional<std::string> save;
  std::optional<Backend> backend;
  bool ragged = false;
  bool back_to_back = false;
  bool no_fuse = false;
  bool tune = false;
  bool check = false;
  bool json = false;
};

struct BenchResult {
  std::string name;
  Words assignments{};
  std::string error{};  // why a case of --cases has no figures
  Backend backend{};
  Words inputs{};
  Words outputs{};
  double seconds = 0;  // the median call
  double least_seconds = 0;
  Index bytes = 0;                   // of the inputs and outputs
  double copy_bytes_per_second = 0;  // 0 if not measured
  std::vector<Launch> launches{};
  std::optional<std::vector<Tuner::Finding>> tuned{};
  std::optional<Backend> checked_against{};
  std::string mismatch{};
};

/// Throws UsageError.
BenchResult measure(const BenchCase& given);

}  // namespace foveal::command
