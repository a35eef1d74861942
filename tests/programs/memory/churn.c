// Does little but allocate and free. The argument is the number of millions of blocks.
#include <stdlib.h>

void *volatile blocks[1024];

__attribute__((noinline)) void make_nodes(long count) {
    for (long at = 0; at < count; at++) {
        free(blocks[at * 37 % 1024]);
        blocks[at * 37 % 1024] = malloc(16 + at * 101 % 1000);
    }
}

int main(int count, char **words) {
    make_nodes(count > 1 ? atol(words[1]) * 1000000 : 0);
    return 0;
}
