/* Uses MPI only if it is there and initialised, as some libraries do. */
__attribute__((weak)) int MPI_Initialized(int *), MPI_Finalized(int *);

int main(void) {
    int initialised = MPI_Initialized != 0, finalised = MPI_Finalized != 0;
    if (MPI_Initialized && MPI_Finalized && (MPI_Initialized(&initialised) || MPI_Finalized(&finalised)))
        return 2;
    return initialised || finalised;
}
