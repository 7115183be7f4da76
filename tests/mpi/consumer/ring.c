// Each rank sends its number to the next.
#include <tutti/mpi.h>

#include <stdio.h>

static void check(tutti_status status) {
    if (status != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(void) {
    int level, rank, ranks, received = -1;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const int previous = (rank + ranks - 1) % ranks;

    tutti_scheduler *scheduler;
    tutti_mpi *mpi;
    check(tutti_scheduler_create(NULL, &scheduler));
    check(tutti_mpi_create(scheduler, MPI_COMM_WORLD, &mpi));
    check(tutti_mpi_send(mpi, &rank, 1, MPI_INT, (rank + 1) % ranks, 0, NULL, 0, NULL, NULL));
    check(tutti_mpi_receive(mpi, &received, 1, MPI_INT, previous, 0, NULL, NULL, 0, NULL, NULL));
    check(tutti_scheduler_wait(scheduler, TUTTI_FOREVER));
    check(tutti_mpi_destroy(mpi));
    check(tutti_scheduler_destroy(scheduler));
    MPI_Finalize();
    return ranks != 2 || received != previous;
}
