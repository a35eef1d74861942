/* Every way to get regions wrong. */
#include "../harm/common.h"
#include <rankscope.h>

int main(void) {
    errno = 1234;
    rankscope_end("never begun");
    rankscope_work(1, "outside");
    rankscope_begin("a");
    rankscope_begin("b");
    rankscope_end("a");
    rankscope_end("b");
    rankscope_begin(NULL);
    rankscope_end(NULL);
    for (int depth = 0; depth < 1000; depth++) rankscope_begin("r");
    for (int depth = 0; depth < 1000; depth++) rankscope_end("r");
    for (int step = 0; step < 5000; step++) {
        char name[32];
        sprintf(name, "step %d", step);
        rankscope_begin(name);
        rankscope_end(name);
    }
    rankscope_begin("=left,\"open\"");
    CHECK(errno == 1234);
    usleep(100000);
}
