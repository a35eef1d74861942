/* A stand-in for MPI with its own meanings, as sequential builds of solvers have. With -DUNKNOWN it
 * has the profiling interface, and so is a real MPI of an unknown ABI. */
int MPI_Init(int *argc, char ***argv) { return argc || argv; }
int MPI_Comm_rank(int comm, int *rank) { return *rank = comm + 41, 0; }
int MPI_Send(void *buffer, int count, int type, int to, int tag, int comm) { return *(int *)buffer = count + type + to + tag + comm, 0; }
int MPI_Finalize(void) { return 0; }
#ifdef UNKNOWN
int PMPI_Init(int *argc, char ***argv) { return argc || argv; }
#endif
