/* Loads each library in turn, calls it for 0.2 s, and prints where it lay. */
#include "../harm/common.h"
#include <dlfcn.h>

int main(int count, char **paths) {
    for (int at = 1; at < count; at++) {
        void *library = dlopen(paths[at], RTLD_NOW);
        void (*work)(double) = dlsym(library, "work");
        work(0.2), printf("%p\n", work), dlclose(library);
    }
}
