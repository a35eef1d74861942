/* STREAM's triad, a[i] = b[i] + s * c[i], on arrays too large for any cache.
 *
 * Build: cc -O2 -g triad.c $(rankscope flags)
 * Try:   rankscope stat -s default,flops,memory -- ./a.out
 *
 * Known answer: each of the 10 passes does 2^24 multiply-adds, so the region "triad" has
 * 335,544,320 flop and moves 4.027 GB, with a computation intensity of 2/3 in scalar code. Every
 * element ends as 7. It is bound by memory, so its IPC is low.
 */
#include <rankscope.h>
#include <stdio.h>

enum { LENGTH = 1 << 24, PASSES = 10 };
static double a[LENGTH], b[LENGTH], c[LENGTH];

__attribute__((noinline)) static void triad(double scale) {
    for (int i = 0; i < LENGTH; i++)
        a[i] = b[i] + scale * c[i];
}

int main(void) {
    rankscope_begin("fill");
    for (int i = 0; i < LENGTH; i++)
        a[i] = 0, b[i] = 1, c[i] = 2;
    rankscope_end("fill");

    for (int pass = 0; pass < PASSES; pass++) {
        rankscope_begin("triad");
        triad(3);
        rankscope_work(3.0 * sizeof a / 1e9, "GB");
        rankscope_end("triad");
    }
    printf("%g %g\n", a[0], a[LENGTH - 1]);
    return 0;
}
