/* A library whose time goes to a static function, NAME, which lies just after an exported one. */
#include "../harm/common.h"

KEEP void neighbour(void) {}
static KEEP void NAME(double seconds) { SPIN(seconds); }
KEEP void work(double seconds) { NAME(seconds); }
