/* librankscope.a: the region API for C, C++ and Fortran. Each function forwards to the preloaded
 * library if that is there, and otherwise does nothing. All are weak, so a program's own wins. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#include "c/libhpm.h"
#include "c/rankscope.h"

#define WEAK __attribute__((weak))
#define NO_NUMBER INT64_MIN

static void (*begin)(const char *, size_t, int64_t), (*end)(const char *, size_t, int64_t);
static void (*work)(const char *, size_t, double);
static void (*trace)(_Bool);

/* It runs before the program's own constructors, which may mark regions. */
__attribute__((constructor(101))) static void find_collector(void) {
    begin = dlsym(RTLD_DEFAULT, "rankscope_v1_begin");
    end = dlsym(RTLD_DEFAULT, "rankscope_v1_end");
    work = dlsym(RTLD_DEFAULT, "rankscope_v1_work");
    trace = dlsym(RTLD_DEFAULT, "rankscope_v1_trace");
    dlerror();
}

static size_t c_length(const char *text) { return text ? strlen(text) : 0; }

/* Fortran pads with blanks. Some compilers pass the length in 32 bits, with garbage above. */
static size_t fortran_length(const char *text, int length) {
    size_t used = strnlen(text, length);
    while (used > 0 && text[used - 1] == ' ') used--;
    return used;
}

WEAK void rankscope_begin(const char *name) {
    if (begin) begin(name, c_length(name), NO_NUMBER);
}

WEAK void rankscope_end(const char *name) {
    if (end) end(name ? name : "", c_length(name), NO_NUMBER);
}

WEAK void rankscope_work(double amount, const char *unit) {
    if (work) work(unit, c_length(unit), amount);
}

WEAK void rankscope_begin_(const char *name, int length) {
    if (begin) begin(name, fortran_length(name, length), NO_NUMBER);
}

WEAK void rankscope_end_(const char *name, int length) {
    if (end) end(name, fortran_length(name, length), NO_NUMBER);
}

WEAK void rankscope_work_(const double *amount, const char *unit, int length) {
    if (work) work(unit, fortran_length(unit, length), *amount);
}

/* IBM's libhpm. The collector starts and writes by itself, and every region is per thread. */

WEAK void hpmInit(int task, const char *name) { (void)task, (void)name; }
WEAK void hpmTerminate(int task) { (void)task; }

WEAK void hpmStart(int id, const char *label) {
    if (begin) begin(label, c_length(label), id);
}

WEAK void hpmStop(int id) {
    if (end) end(NULL, 0, id);
}

WEAK void hpmTstart(int id, const char *label) { hpmStart(id, label); }
WEAK void hpmTstop(int id) { hpmStop(id); }

WEAK void f_hpminit_(void) {}
WEAK void f_hpmterminate_(void) {}

WEAK void f_hpmstart_(const int *id, const char *label, int length) {
    if (begin) begin(label, fortran_length(label, length), *id);
}

WEAK void f_hpmstop_(const int *id) { hpmStop(*id); }
WEAK void f_hpmtstart_(const int *id, const char *label, int length) { f_hpmstart_(id, label, length); }
WEAK void f_hpmtstop_(const int *id) { hpmStop(*id); }

/* IBM's libmpitrace. */
WEAK void trace_start(void) {
    if (trace) trace(1);
}

WEAK void trace_stop(void) {
    if (trace) trace(0);
}

WEAK void trace_start_(void) { trace_start(); }
WEAK void trace_stop_(void) { trace_stop(); }
