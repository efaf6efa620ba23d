#include "tests/support/command.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace foveal::test {

std::filesystem::path build_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

pid_t start_foveal(const TemporaryFolder& folder, Words words, Words variables) {
  // The same variable may stand twice in an environment, and the first counts.
  std::vector<char*> environment;
  for (std::string& variable : variables) environment.push_back(variable.data());
  for (char** inherited = environ; *inherited != nullptr; ++inherited) environment.push_back(*inherited);
  environment.push_back(nullptr);
  words.insert(words.begin(), build_folder() / "bin/foveal");
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.path().c_str());
  posix_spawn_file_actions_addopen(&actions, 1, "stdout", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_addopen(&actions, 2, "stderr", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  pid_t child = 0;
  const int error = posix_spawn(&child, pointers[0], &actions, nullptr, pointers.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot run foveal");
  return child;
}

Outcome run_foveal(const TemporaryFolder& folder, Words words, Words variables) {
  return outcome_of(folder, start_foveal(folder, std::move(words), std::move(variables)));
}

Outcome outcome_of(const TemporaryFolder& folder, pid_t child) {
  int status = 0;
  if (waitpid(child, &status, 0) != child) throw std::runtime_error("cannot wait for foveal");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, content_of(folder / "stdout"),
          content_of(folder / "stderr")};
}

}  // namespace foveal::test
