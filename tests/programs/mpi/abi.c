/* Prints what the tables of ABIs say, from a real mpi.h. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>

static void handle(const char *name, size_t value) {
    Dl_info info;
    if (dladdr((void *)value, &info) && info.dli_sname)
        printf("%s %s\n", name, info.dli_sname);
    else
        printf("%s %zu\n", name, value);
}

#define HANDLE(name) handle(#name, (size_t)MPI_##name)
#define NUMBER(name) printf(#name " %ld\n", (long)MPI_##name)

int main(void) {
    HANDLE(COMM_WORLD), HANDLE(COMM_NULL), HANDLE(DATATYPE_NULL), HANDLE(REQUEST_NULL), HANDLE(MESSAGE_NO_PROC), HANDLE(BYTE), HANDLE(NO_OP);
    NUMBER(PROC_NULL), NUMBER(ROOT), NUMBER(IN_PLACE), NUMBER(STATUS_IGNORE), NUMBER(STATUSES_IGNORE), NUMBER(THREAD_MULTIPLE);
    NUMBER(CART), NUMBER(GRAPH), NUMBER(DIST_GRAPH), NUMBER(ERR_IN_STATUS), NUMBER(UNDEFINED);
    printf("handle %zu\nstatus %zu\nerror %zu\n", sizeof(MPI_Request), sizeof(MPI_Status), offsetof(MPI_Status, MPI_ERROR));
    return 0;
}
