/* Calls a library's kernel three times from `often` for each time from `seldom`, for 1.5 s. */
#include "../harm/common.h"

enum { SIDE = 256 };
static double a[2 * SIDE * SIDE], b[2 * SIDE * SIDE], c[SIDE * SIDE];

#ifdef FFTW
#include <fftw3.h>
static fftw_plan plan;
#define KERNEL() fftw_execute(plan)
#else
void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *, const double *, const int *,
            const double *, const int *, const double *, double *, const int *);
static const int side = SIDE;
static const double one = 1, zero = 0;
#define KERNEL() dgemm_("n", "n", &side, &side, &side, &one, a, &side, b, &side, &zero, c, &side)
#endif

KEEP void often(void) { KERNEL(); }
KEEP void seldom(void) { KERNEL(); }

KEEP int main(void) {
#ifdef FFTW
    plan = fftw_plan_dft_2d(SIDE, SIDE, (fftw_complex *)a, (fftw_complex *)b, FFTW_FORWARD, FFTW_ESTIMATE);
#endif
    /* At random, so that no sampling period keeps step with it. */
    while (cpu_seconds() < 1.5) rand() % 4 ? often() : seldom();
    return c[0] != 0;
}
