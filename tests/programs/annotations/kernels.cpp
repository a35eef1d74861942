// Kokkos's kernels in a region. With -DTOOL it is a tool of the user's, which prints each kernel and fence.
#include <cstdint>
#include <cstdio>

#ifdef TOOL
extern "C" void kokkosp_begin_parallel_for(const char *name, uint32_t, uint64_t *) { std::puts(name); }
#else
#include <Kokkos_Core.hpp>

int main(int count, char **words) {
    Kokkos::ScopeGuard guard(count, words);
    int fences = 0;
    static int *counted = &fences;
    Kokkos::Tools::Experimental::set_begin_fence_callback([](const char *, uint32_t, uint64_t *) { ++*counted; });
    long sum = 0;
    Kokkos::Profiling::pushRegion("step");
    for (int turn = 0; turn < 5; turn++) Kokkos::parallel_for("fill", 100, [](int) {});
    for (int turn = 0; turn < 3; turn++) Kokkos::parallel_reduce("add", 100, [](int at, long &part) { part += at; }, sum);
    Kokkos::parallel_scan("prefix", 100, [](int, int &, bool) {});
    Kokkos::Profiling::popRegion();
    Kokkos::Tools::Experimental::set_begin_fence_callback(nullptr);
    std::printf("%ld, with %d fences\n", sum, fences);
}
#endif
