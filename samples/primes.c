/* Counts the primes below 6 million by trial division, in ten rounds. Each rank takes one block of
 * each round's numbers, and larger numbers take longer, so the last rank has the most work.
 * With the argument "dealt", small blocks are dealt out in turn, which evens that out.
 *
 * Build: mpicc -O2 -g primes.c
 * Try:   rankscope run -- mpirun -np 2 ./a.out
 *
 * Known answer: there are 412,849.
 */
#include <mpi.h>
#include <stdio.h>

enum { LIMIT = 6000000, ROUNDS = 10, HAND = 1000 };

__attribute__((noinline)) static int is_prime(int number) {
    for (int divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0) return 0;
    return number > 1;
}

int main(int count, char **words) {
    int rank, size, total = 0, dealt = count > 1;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < ROUNDS; round++) {
        int own = 0, all;
        for (int hand = round; hand < LIMIT / HAND; hand += ROUNDS) {
            int owner = dealt ? hand / ROUNDS % size : hand * size / (LIMIT / HAND);
            for (int number = hand * HAND; owner == rank && number < (hand + 1) * HAND; number++) own += is_prime(number);
        }
        MPI_Allreduce(&own, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        total += all;
    }
    if (rank == 0) printf("%d primes\n", total);
    return MPI_Finalize();
}
