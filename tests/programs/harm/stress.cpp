// Threads come and go while they allocate, load libraries, throw and fork.
#undef _GNU_SOURCE
#include "common.h"
#include <dlfcn.h>
#include <stdexcept>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <vector>

static void turn(int kind) {
    thread_local std::string own(100, 'x');
    if (kind == 0) {
        std::vector<std::string> strings;
        for (int size = 1; size < 300000; size = size * 5 / 4 + 1) strings.emplace_back(size, own[0]);
    } else if (kind == 1) {
        void *library = dlopen("./plugin.so", RTLD_NOW);
        CHECK(library);
        reinterpret_cast<void (*)(double)>(dlsym(library, "work"))(0);
        dlclose(library);
    } else if (kind == 2) {
        for (int i = 0; i < 20; i++) try { throw std::runtime_error(own); } catch (const std::exception &) {}
    } else {
        int status, child = fork();
        if (!child) free(malloc(100)), _exit(7);
        CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
    }
}

int main() {
    for (int round = 0; round < 5; round++) {
        std::vector<std::thread> threads;
        for (int index = 0; index < 6; index++)
            threads.emplace_back([index] { for (int at = 0; at < 100; at++) turn(at % 25 == 24 ? 3 : (index + at) % 3); });
        for (auto &thread : threads) thread.join();
    }
    puts("survived");
}
