/* Spends 60, 30 and 10% of 1.5 s in three functions. As C++, they are templates in a namespace. */
#ifdef __cplusplus
#undef _GNU_SOURCE
#endif
#include "../harm/common.h"

#ifdef __cplusplus
namespace solver {
#define SHAPE template <typename T = int>
#else
#define SHAPE
#endif

SHAPE KEEP void large(void) { SPIN(0.45); }
SHAPE KEEP void middle(void) { SPIN(0.45); }
static inline __attribute__((always_inline)) void inlined(void) {
    SPIN(0.15); /* the smallest share */
}
SHAPE KEEP void small(void) { inlined(); }
SHAPE KEEP void both(void) { large(), middle(); }

#ifdef __cplusplus
}
using namespace solver;
#endif

KEEP int main(void) {
    large();
    both();
    small();
}
