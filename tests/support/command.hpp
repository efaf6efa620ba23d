// Runs the foveal command that lies beside the tests.
#pragma once

#include "tests/support/files.hpp"

namespace foveal::test {

using Words = std::vector<std::string>;

struct Outcome {
  int exit;
  std::string out;
  std::string err;
};

/// The folder that holds bin/ and lib/.
std::filesystem::path build_folder();

/// Runs it in `folder`. `variables`, each NAME=VALUE, replace those of this process.
Outcome run_foveal(const TemporaryFolder& folder, Words words, Words variables = {});

/// The same in two halves. A process that a signal ended has the exit -1.
pid_t start_foveal(const TemporaryFolder& folder, Words words, Words variables = {});
Outcome outcome_of(const TemporaryFolder& folder, pid_t child);

}  // namespace foveal::test
