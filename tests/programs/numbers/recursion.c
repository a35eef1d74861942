/* Recurses 1,000 deep through four functions in a random order for 0.5 s, so that every sample has a new stack. */
#include "../harm/common.h"

static void (*functions[4])(int);

#define FUNCTION(name) \
    KEEP void name(int depth) { \
        if (depth) functions[rand() % 4](depth - 1); \
        else SPIN(0.001); \
    }
FUNCTION(first)
FUNCTION(second)
FUNCTION(third)
FUNCTION(fourth)

int main(void) {
    functions[0] = first, functions[1] = second, functions[2] = third, functions[3] = fourth;
    while (cpu_seconds() < 0.5) first(1000);
    return 0;
}
