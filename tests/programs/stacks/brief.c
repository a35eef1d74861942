/* Uses 0.6 s in 300 threads, each far shorter than the time between samples. */
#include "../harm/common.h"

KEEP void *brief(void *unused) {
    SPIN(0.002);
    return unused;
}

int main(void) {
    pthread_t thread;
    for (int turn = 0; turn < 300; turn++) pthread_create(&thread, NULL, brief, NULL), pthread_join(thread, NULL);
}
