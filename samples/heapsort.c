/* Heap sort of random keys, marked with the calls of IBM's libhpm.
 *
 * Build: cc -O2 -g heapsort.c $(rankscope flags)
 * Try:   rankscope stat -s default,branch -- ./a.out
 *
 * Known answer: the keys come out sorted. Building the heap takes under 2n comparisons and emptying
 * it about 2n log2(n), so "sort/extract" has most of the time.
 */
#include <libhpm.h>
#include <stdio.h>
#include <stdlib.h>

enum { KEYS = 1 << 20 };
static long keys[KEYS];

static void sift_down(int node, int size) {
    const long key = keys[node];
    for (int child; (child = 2 * node + 1) < size; node = child) {
        if (child + 1 < size && keys[child + 1] > keys[child]) child++;
        if (keys[child] <= key) break;
        keys[node] = keys[child];
    }
    keys[node] = key;
}

int main(void) {
    hpmInit(0, "heapsort");
    for (int i = 0; i < KEYS; i++)
        keys[i] = random();

    hpmStart(1, "sort");
    hpmStart(2, "build");
    for (int node = KEYS / 2 - 1; node >= 0; node--)
        sift_down(node, KEYS);
    hpmStop(2);
    hpmStart(3, "extract");
    for (int size = KEYS - 1; size > 0; size--) {
        const long largest = keys[0];
        keys[0] = keys[size];
        keys[size] = largest;
        sift_down(0, size);
    }
    hpmStop(3);
    hpmStop(1);

    int sorted = 1;
    for (int i = 1; i < KEYS; i++)
        sorted &= keys[i - 1] <= keys[i];
    puts(sorted ? "sorted" : "not sorted");
    hpmTerminate(0);
    return !sorted;
}
