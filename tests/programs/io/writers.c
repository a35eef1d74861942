/* Writes and reads one file in each of several ways, and uses descriptors that are no files. */
#include "../harm/common.h"
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <wchar.h>

static char data[1 << 21];

static void posix(void) {
    int file = open("posix", O_CREAT | O_RDWR, 0600), twin = dup(file), copy = creat("copy", 0600);
    struct iovec parts[] = {{data, 1000}, {data, 24}};
    CHECK(write(file, data, 100) == 100 && writev(twin, parts, 2) == 1024);
    CHECK(pwrite(file, data, sizeof data, 1124) == sizeof data && fsync(file) == 0 && lseek(file, 0, SEEK_SET) == 0);
    CHECK(read(file, data, 5000) == 5000 && sendfile(copy, file, NULL, 700) == 700);
    CHECK(read(copy, data, 1) == -1 && errno == EBADF);
    close(file), close(twin), close(copy);
}

/* These get the numbers that the files had. */
static void others(void) {
    int ends[2], raw = creat("raw", 0600);
    CHECK(syscall(SYS_close, raw) == 0);
    CHECK(pipe(ends) == 0 && write(ends[1], data, 11) == 11 && read(ends[0], data, 11) == 11);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && write(ends[0], data, 13) == 13);
    CHECK(write(open("/dev/null", O_WRONLY), data, 17) == 17 && read(open("/proc/self/stat", O_RDONLY), data, 5) == 5);
    CHECK(dup2(creat("moved", 0600), ends[0]) == ends[0] && write(ends[0], data, 19) == 19);
}

static void streams(void) {
    FILE *stream = fopen("stdio", "w+");
    for (int line = 0; line < 10000; line++) fprintf(stream, "%04d", line), fputs("abc", stream), putc_unlocked('\n', stream);
    CHECK(fwrite(data, 1, 100000, stream) == 100000 && fseek(stream, 0, SEEK_SET) == 0);
    while (getc(stream) != EOF) {}
    fclose(stream);
    stream = fopen("wide", "w"), fputws(L"12345", stream), fclose(stream);
    /* Only exit flushes this one. */
    fputs("1234567", fopen("unclosed", "w"));
}

int main(int count, char **words) {
    if (count > 1) {
        for (int number = 0; number < atoi(words[1]); number++) {
            sprintf(data, "file%d", number);
            int file = creat(data, 0600);
            CHECK(write(file, data, 3) == 3 && close(file) == 0 && unlink(data) == 0);
        }
        return 0;
    }
    posix(), others();
    int inherited = creat("inherited", 0600);
    CHECK(write(inherited, data, 1) == 1);
    if (fork() == 0) _exit(write(inherited, data, 2) != 2);
    wait(NULL);
    streams();
}
