/* It spends 100 ms of CPU time in pack, and as many in solve as the variable SOLVE_MS says. */
#include <stdlib.h>
#include <time.h>

static volatile double sink;

static inline __attribute__((always_inline)) void burn(int milliseconds) {
    for (clock_t until = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < until;)
        for (int step = 0; step < 200000; step++) sink += 1;
}

__attribute__((noipa)) static void pack(void) { burn(100); }

__attribute__((noipa)) static void solve(int milliseconds) { burn(milliseconds); }

int main(void) {
    pack();
    solve(atoi(getenv("SOLVE_MS")));
    return getenv("FAIL") != NULL;
}
