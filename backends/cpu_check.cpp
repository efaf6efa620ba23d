// Stops with a plain message on a processor older than the build's instruction set, where the alternative
// is "Illegal instruction".
#include <unistd.h>

#include <cstdio>

#if defined(__x86_64__)

namespace foveal {
namespace {

// The priority puts it ahead of the library's other initialisers, and those run before any program's. It is
// compiled for the oldest x86-64, and calls only the C library.
__attribute__((constructor(101), target("arch=x86-64"))) void require_instruction_set() {
  __builtin_cpu_init();
  const bool has_v2 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  const bool has_v3 = has_v2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool has_v4 = has_v3 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const int level = 1 + int{has_v2} + int{has_v3} + int{has_v4};
#if defined(__AVX512F__)
  constexpr int needed = 4;
#elif defined(__AVX2__)
  constexpr int needed = 3;
#else
  constexpr int needed = 2;
#endif
  if (level >= needed) return;
  std::fprintf(stderr, "foveal: this build needs an x86-64-v%d processor, and this one is x86-64-v%d. ",
               needed, level);
  if (has_v2) {
    std::fprintf(stderr, "Build again with the CMake option -DFOVEAL_X86_LEVEL=x86-64-v%d.\n", level);
  } else {
    std::fputs("No build runs below x86-64-v2; in a virtual machine, choose a newer CPU model.\n", stderr);
  }
  _exit(1);
}

}  // namespace
}  // namespace foveal

#endif
