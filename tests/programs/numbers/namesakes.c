/* Compiled twice, under two file names. Each has a static function `helper`, and with MAIN that takes 0.1 s, not 0.3. */
#include "../harm/common.h"

void other(void);

#ifdef MAIN
static KEEP void helper(void) { SPIN(0.1); }

int main(void) {
    helper();
    other();
    return 0;
}
#else
static inline __attribute__((always_inline)) void inlined(void) { SPIN(0.3); }
static KEEP void helper(void) { inlined(); }
void other(void) { helper(); }
#endif
