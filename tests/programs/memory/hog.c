// Takes memory as fast as it can, until it is killed or refused.
#include <stdlib.h>
#include <string.h>

void *volatile kept;

__attribute__((noinline)) void modest(void) { kept = memset(malloc(8 << 20), 1, 8 << 20); }

__attribute__((noinline)) void greedy(void) {
    for (int turn = 0; turn < 20000; turn++) {
        char *block = malloc(100000);
        if (!block) abort();
        kept = memset(block, 1, 100000);
    }
}

int main(void) {
    modest();
    greedy();
    return 0;
}
