/* A little of all that the collector measures, with results that show whether any of it was disturbed. */
#include <mpi.h>
#include <omp.h>
#include <pthread.h>
#include <rankscope.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void add(void *in, void *out, int *count, MPI_Datatype *type) { (void)count, (void)type, *(int *)out += *(int *)in; }

static void *marked(void *unused) { return rankscope_begin("thread"), rankscope_work(1, "unit"), rankscope_end("thread"), unused; }

int main(int count, char **words) {
    int sum = 0, one = 1, got = 0, status = 0;
    pthread_t thread;
    MPI_Request requests[2];
    MPI_Comm comm;
    MPI_Op operation;
    MPI_File shared;
    if (count > 1) return 3;
    signal(SIGUSR1, SIG_DFL), MPI_Init(&count, &words), MPI_Comm_dup(MPI_COMM_WORLD, &comm), MPI_Op_create(add, 1, &operation);
    rankscope_begin("all");
    MPI_Irecv(&got, 1, MPI_INT, 0, 0, comm, &requests[0]), MPI_Isend(&one, 1, MPI_INT, 0, 0, comm, &requests[1]);
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses), MPI_Reduce_local(&one, &got, 1, MPI_INT, operation);
    MPI_Sendrecv(&one, 1, MPI_INT, 0, 0, &sum, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Pcontrol(0), MPI_Barrier(comm), MPI_Pcontrol(1);
    MPI_File_open(comm, "shared.out", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &shared);
    MPI_File_write(shared, &one, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_File_close(&shared);
#pragma omp parallel num_threads(2) reduction(+ : sum)
    {
#pragma omp task
        for (volatile int turn = 0; turn < 5000000; turn++) {}
#pragma omp critical
        sum++;
    }
    pthread_create(&thread, NULL, marked, NULL), pthread_join(thread, NULL);
    FILE *file = fopen("own.out", "w");
    fputs("text", file), fclose(file);
    rankscope_end("all"), MPI_Comm_free(&comm), MPI_Finalize();
    if (!fork()) execlp(words[0], words[0], "child", NULL), _exit(1);
    wait(&status);
    printf("%d %d %d\n", sum, got, WEXITSTATUS(status));
    return 5;
}
