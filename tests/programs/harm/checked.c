/* Threads, a child and a file, with no fault for a sanitizer or valgrind to find. */
#include "common.h"
#include <sys/wait.h>

static void *allocate(void *rounds) {
    for (size_t round = 0; round < (size_t)rounds; round++) {
        char *volatile block = malloc(100);
        free(block);
    }
    return NULL;
}

int main(int count, char **words) {
    pthread_t threads[2];
    int status;
    CHECK(count > 1);
    for (int at = 0; at < 2; at++) CHECK(!pthread_create(&threads[at], NULL, allocate, (void *)atol(words[1])));
    for (int at = 0; at < 2; at++) pthread_join(threads[at], NULL);
    if (!fork()) exit(0);
    FILE *file = fopen("checked.out", "w");
    CHECK(wait(&status) > 0 && file && fputs("text", file) >= 0 && !fclose(file));
    printf("the child ended with %d\n", status);
    return 0;
}
