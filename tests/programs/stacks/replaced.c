/* With -DNAME, a library or program whose `work` spends 0.2 s in a function of that name. The program takes shell
 * commands and the names of libraries to run, in any order, and "work" for its own. */
#include "../harm/common.h"
#include <dlfcn.h>

KEEP void NAME(void) { SPIN(0.2); }
KEEP void work(void) { NAME(); }

int main(int count, char **words) {
    void *library = NULL;
    for (int at = 1; at < count; at++) {
        if (!strcmp(words[at], "work")) work();
        else if (!strcmp(words[at], "open")) CHECK(library = dlopen("./library.so", RTLD_NOW));
        else if (!strcmp(words[at], "call")) ((void (*)(void))dlsym(library, "work"))();
        else if (!strcmp(words[at], "close")) CHECK(!dlclose(library));
        else CHECK(!system(words[at]));
    }
}
