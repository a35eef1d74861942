// Logs each signal that it gets, for tests of how often signals arrive.
//
// "tally NAME [leave]" writes "PID PARENT" to NAME.ready, and then a line to NAME.log for each signal:
// its number, and the value if it was queued with one. SIGRTMAX ends it, and is the last to be taken of
// those that are pending. With "leave", it first moves to a process group of its own.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static FILE *create(const char *name, const char *extension) {
  char path[256];
  snprintf(path, sizeof path, "%s.%s", name, extension);
  return fopen(path, "w");
}

int main(int argc, char **argv) {
  sigset_t all;
  sigfillset(&all);
  sigdelset(&all, SIGURG);  // The sampler's.
  sigprocmask(SIG_BLOCK, &all, NULL);
  if (argc > 2) setpgid(0, 0);

  FILE *log = create(argv[1], "log");
  FILE *ready = create(argv[1], "ready");
  fprintf(ready, "%d %d\n", getpid(), getppid());
  fclose(ready);

  for (;;) {
    siginfo_t info;
    if (sigwaitinfo(&all, &info) < 0) continue;
    if (info.si_signo == SIGRTMAX) return 0;
    if (info.si_code == SI_QUEUE)
      fprintf(log, "%d=%d\n", info.si_signo, info.si_value.sival_int);
    else
      fprintf(log, "%d\n", info.si_signo);
    fflush(log);
  }
}
