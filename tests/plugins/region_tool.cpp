// A tool for Kokkos that prints the regions of a run.
#include <cstdio>

extern "C" void kokkosp_push_profile_region(const char* name) { std::printf("<%s", name); }
extern "C" void kokkosp_pop_profile_region() { std::printf(">"); }
