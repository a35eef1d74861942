/* Searches a database of random DNA for the best local match to a query, by Smith and Waterman's
 * method. Ranks share the database, and each rank's threads share its part.
 *
 * Build: mpicc -O2 -g -fopenmp align.c $(rankscope flags)
 * Try:   rankscope stat -- mpirun -np 2 ./a.out
 *
 * Known answer: with match 2, mismatch -1 and gap 1, ATCTCGTATGATG against GTCTATCAC scores 10.
 * Entry 1234 holds the whole query, so it scores 2 x 256 = 512. The search updates
 * 2000 x 500 x 256 = 0.256 billion cells, and the rate of the region "search", in GCU/s, is its GCUPS.
 */
#include <mpi.h>
#include <rankscope.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MATCH = 2, MISMATCH = -1, GAP = 1, QUERY = 256, ENTRY = 500, ENTRIES = 2000, PLANTED = 1234 };

static int larger(int a, int b) { return a > b ? a : b; }

/* The query has at most QUERY letters. Only one row of the matrix of scores is kept. */
__attribute__((noinline)) static int best_score(const char *query, const char *entry) {
    int row[QUERY + 1] = {0}, best = 0;
    for (; *entry; entry++)
        for (int j = 1, diagonal = 0; query[j - 1]; j++) {
            const int paired = diagonal + (*entry == query[j - 1] ? MATCH : MISMATCH);
            diagonal = row[j];
            row[j] = larger(larger(0, paired), larger(row[j], row[j - 1]) - GAP);
            best = larger(best, row[j]);
        }
    return best;
}

static void make_sequence(char *sequence, int length, unsigned seed) {
    for (int i = 0; i < length; i++)
        sequence[i] = "ACGT"[rand_r(&seed) % 4];
    sequence[length] = 0;
}

int main(int argc, char **argv) {
    int rank, size, level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    char query[QUERY + 1];
    make_sequence(query, QUERY, ENTRIES);

    /* A score and its entry in one number, so that a maximum finds both. */
    int own = 0, best;
#pragma omp parallel reduction(max : own)
    {
        rankscope_begin("search");
#pragma omp for schedule(dynamic, 10) nowait
        for (int number = rank; number < ENTRIES; number += size) {
            char entry[ENTRY + 1];
            make_sequence(entry, ENTRY, number);
            if (number == PLANTED) memcpy(entry + 100, query, QUERY);
            own = larger(own, best_score(query, entry) * ENTRIES + number);
            rankscope_work(QUERY * ENTRY / 1e9, "GCU");
        }
        rankscope_end("search");
    }
    MPI_Reduce(&own, &best, 1, MPI_INT, MPI_MAX, 0, MPI_COMM_WORLD);

    if (rank == 0) {
        printf("the example scores %d\n", best_score("ATCTCGTATGATG", "GTCTATCAC"));
        printf("entry %d scores %d\n", best % ENTRIES, best / ENTRIES);
    }
    MPI_Finalize();
    return 0;
}
