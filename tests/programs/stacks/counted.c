/* For -pg: `leaf` is called 300 times from `often` and 100 from `seldom`. */
#include "../harm/common.h"

KEEP void leaf(void) { SPIN(0.002); }
KEEP void quick(void) {}
KEEP void often(void) { for (int i = 0; i < 100; i++) leaf(), quick(); }
KEEP void seldom(void) { for (int i = 0; i < 100; i++) leaf(); SPIN(0.2); }
KEEP void even(int n);
KEEP void odd(int n) { SPIN(0.02); even(n - 1); }
KEEP void even(int n) { if (n) odd(n - 1); }
KEEP int main(void) { often(), often(), often(), seldom(), even(10); }
