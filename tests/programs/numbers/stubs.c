/* Spends 0.5 s calling, through the PLT, a function that does almost nothing. Build it with -fno-builtin. */
#include "../harm/common.h"

int main(void) {
    while (cpu_seconds() < 0.5)
        for (int i = 0; i < 1000000; i++) CHECK(abs(i) == i);
    return 0;
}
