/* LIKWID's markers on two threads. */
#define LIKWID_PERFMON
#include <likwid-marker.h>

int main(void) {
    LIKWID_MARKER_INIT;
#pragma omp parallel num_threads(2)
    for (int turn = 0; turn < 6; turn++) {
        LIKWID_MARKER_START("triad");
        LIKWID_MARKER_STOP("triad");
    }
    LIKWID_MARKER_CLOSE;
    return 0;
}
