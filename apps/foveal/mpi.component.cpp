#include "apps/foveal/mpi.hpp"

#include <mpi.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

namespace foveal::command {
namespace {

#ifdef OPEN_MPI
// A second process of a rank would abort in MPI_Init. The launcher removes its folder when it ends.
bool is_first_of_its_rank() {
  const char* folder = std::getenv("PMIX_SERVER_TMPDIR");
  const char* job = std::getenv("PMIX_NAMESPACE");
  if (folder == nullptr || job == nullptr) return false;
  std::error_code refused;
  return std::filesystem::create_directory(
      std::string(folder) + "/foveal-" + job + "-" + std::getenv("PMIX_RANK"), refused);
}
#endif

class Mpi : public MpiComponent {
 public:
  std::string about() const override {
    std::string version(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
    int length = 0;
    MPI_Get_library_version(version.data(), &length);
    return "ranks that end together, with " +
           version.substr(0, version.find_first_of(std::string(",\n\0", 3)));
  }

  bool join() const override {
#ifdef OPEN_MPI
    const bool is_launched = std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr &&
                             std::getenv("PMIX_RANK") != nullptr && is_first_of_its_rank();
#else
    const bool is_launched = std::getenv("MPI_LOCALNRANKS") != nullptr && std::getenv("PMI_RANK") != nullptr;
#endif
    int provided = 0;
    return is_launched && MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided) == MPI_SUCCESS;
  }

  int leave(int value) const override {
    MPI_Request request{};
    MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &request);
    for (int is_done = 0; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE) == MPI_SUCCESS && is_done == 0;)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    MPI_Finalize();
    return value;
  }
};

}  // namespace
}  // namespace foveal::command

FOVEAL_COMPONENT(foveal::command::Mpi)
