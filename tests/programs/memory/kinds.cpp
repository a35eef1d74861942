// Each function holds a known number of mebibytes at the peak, by another way of allocating.
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#define OWN extern "C" __attribute__((noinline))
constexpr size_t MIB = 1 << 20;
void *volatile kept;
struct alignas(256) Wide { char bytes[MIB]; };
static char *small[200000], *passed;

OWN void by_malloc() { kept = malloc(1 * MIB); }
OWN void by_calloc() { kept = calloc(2, MIB); }
OWN void by_realloc() {
    void *block = nullptr;
    for (size_t size = 1; size <= 3 * 1024; size++) kept = block = realloc(block, size << 10);
    kept = realloc(block, SIZE_MAX / 2);
}
OWN void by_posix_memalign() {
    void *block;
    if (!posix_memalign(&block, 4096, 4 * MIB)) kept = block;
}
OWN void by_aligned_alloc() { kept = aligned_alloc(64, 5 * MIB); }
OWN void by_new() { kept = new char[6 * MIB]; }
OWN void by_aligned_new() { kept = new Wide[7]; }
OWN void by_mmap() {
    char *pages = (char *)mmap(nullptr, 11 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages, MIB);
    munmap(pages + 5 * MIB, 2 * MIB);
    kept = mmap(nullptr, 99 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
OWN void by_mremap() {
    kept = mremap(mmap(nullptr, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MIB, 9 * MIB, MREMAP_MAYMOVE);
}
OWN void in_small_pieces() {
    for (auto &piece : small) piece = strdup("Sixty-three letters and a terminator make a block of 64 bytes. ");
}
OWN void freed_elsewhere() { passed = new char[10 * MIB]; }
OWN void passing_through() {
    for (int turn = 0; turn < 1000; turn++) kept = std::vector<char>(MIB / 2).data();
}

int main() {
    passing_through();
    by_malloc(), by_calloc(), by_realloc(), by_posix_memalign(), by_aligned_alloc(), by_new(), by_aligned_new();
    by_mmap(), by_mremap(), in_small_pieces(), freed_elsewhere();
    std::thread([] {
        delete[] passed;
        for (auto piece : small) free(piece);
    }).join();
    try {
        kept = new char[SIZE_MAX / 4];
    } catch (const std::bad_alloc &) {
        return 0;
    }
    return 1;
}
