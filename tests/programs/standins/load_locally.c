/* Loads each library given with RTLD_LOCAL, as Python does, and runs its main. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        int (*run)(int, char **) = library ? (int (*)(int, char **))dlsym(library, "main") : NULL;
        if (!run || run(1, argv) != 0)
            return fprintf(stderr, "%s failed\n", argv[i]), 1;
    }
    return 0;
}
