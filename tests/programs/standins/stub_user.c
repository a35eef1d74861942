int MPI_Init(int *, char ***), MPI_Comm_rank(int, int *), MPI_Send(void *, int, int, int, int, int), MPI_Finalize(void);

int main(void) {
    int rank = 0, sum = 0;
    MPI_Init(0, 0);
    MPI_Comm_rank(1, &rank);
    MPI_Send(&sum, 1, 2, 3, 4, 5);
    MPI_Finalize();
    return rank != 42 || sum != 15;
}
