// Foveal starts Kokkos itself, on a thread that ends before the program does.
#include "workloads.hpp"

int main() {
  for (const foveal::Backend backend : foveal::test::real_backends()) foveal::test::check_threads(backend);
  return foveal::test::exit_status();
}
