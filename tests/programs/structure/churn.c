/* Frees and allocates the same blocks, so that glibc gives them back to the kernel each time. */
#include "../harm/common.h"

enum { BLOCKS = 100, BYTES = 100000 };

KEEP void assemble(void) {
    char *volatile blocks[BLOCKS];
    for (int block = 0; block < BLOCKS; block++) blocks[block] = memset(malloc(BYTES), 1, BYTES);
    for (int block = 0; block < BLOCKS; block++) free(blocks[block]);
}

int main(void) {
    for (int step = 0; step < 400; step++) assemble();
    return 0;
}
