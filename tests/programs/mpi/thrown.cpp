// With -DLIBRARY, an MPI whose barrier throws. Otherwise a program that calls it between bursts on two threads.
// It uses no headers, so that it links against any glibc.
extern "C" {
int MPI_Init(int *, char ***);
int MPI_Barrier(int);
int MPI_Finalize();
int puts(const char *);
long clock();
int pthread_create(unsigned long *, void *, void *(*)(void *), void *);
int pthread_join(unsigned long, void **);
}

#ifdef LIBRARY
// Without this name it would count as a stub.
extern "C" int PMPI_Init(int *, char ***) { return 0; }
int MPI_Init(int *, char ***) { return 0; }
int MPI_Barrier(int) { throw 7; }
int MPI_Finalize() { return 0; }
#else
static volatile double sink;

__attribute__((noinline)) static void *work(void *) {
    for (long until = clock() + 300000; clock() < until;)
        for (int turn = 0; turn < 1000000; turn++) sink = sink + turn;
    return nullptr;
}

int main() {
    unsigned long thread;
    MPI_Init(nullptr, nullptr);
    pthread_create(&thread, nullptr, work, nullptr);
    pthread_join(thread, nullptr);
    try {
        MPI_Barrier(0);
    } catch (int code) {
        puts(code == 7 ? "caught" : "wrong");
    }
    work(nullptr);
    return MPI_Finalize();
}
#endif
