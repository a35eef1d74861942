/* Writes 100 bytes to each of three files. It maps one to write, and one to read. */
#include "../harm/common.h"

#include <fcntl.h>
#include <sys/mman.h>

static int filled(const char *name) {
    static const char bytes[100];
    const int file = open(name, O_RDWR | O_CREAT, 0600);
    CHECK(write(file, bytes, sizeof bytes) == sizeof bytes);
    return file;
}

int main(void) {
    char *written = mmap(0, 100, PROT_READ | PROT_WRITE, MAP_SHARED, filled("written"), 0);
    char *read = mmap(0, 100, PROT_READ, MAP_PRIVATE, filled("read"), 0);
    CHECK(written != MAP_FAILED && read != MAP_FAILED);
    memcpy(written, read, 100);
    return close(filled("plain"));
}
