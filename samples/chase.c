/* Follows pointers round a ring of cache lines: first in memory order, then in a random one.
 *
 * Build: cc -O2 -g chase.c $(rankscope flags)
 * Try:   rankscope stat -s default,cache,tlb -- ./a.out
 *
 * Known answer: both regions do the same 2,097,152 loads and end where they began. In "random"
 * nearly every load misses the caches and the TLB, so its rate is one over the memory's latency.
 */
#include <rankscope.h>
#include <stdio.h>
#include <stdlib.h>

enum { LINES = 1 << 21 };
static struct Line {
    _Alignas(64) struct Line *next;
} lines[LINES];

__attribute__((noinline)) static long chase(const char *region) {
    long loads = 0;
    rankscope_begin(region);
    const struct Line *line = lines;
    do {
        line = line->next;
        loads++;
    } while (line != lines);
    rankscope_work(loads, "loads");
    rankscope_end(region);
    return loads;
}

int main(void) {
    for (int i = 0; i < LINES; i++)
        lines[i].next = &lines[(i + 1) % LINES];
    const long ordered = chase("ordered");

    /* Sattolo's shuffle leaves one cycle through all the lines. */
    for (int i = 0; i < LINES; i++)
        lines[i].next = &lines[i];
    for (int i = LINES - 1; i > 0; i--) {
        struct Line *other = &lines[random() % i], *next = lines[i].next;
        lines[i].next = other->next;
        other->next = next;
    }
    printf("%ld %ld\n", ordered, chase("random"));
    return 0;
}
