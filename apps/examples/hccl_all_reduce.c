/* An all-reduce through HCCL's C API. It knows nothing of Plait, and is both C99 and C++.
 *
 *   cc hccl_all_reduce.c $(pkg-config --cflags --libs plait-hccl) -o hccl_all_reduce
 *   ./hccl_all_reduce threads 4
 *   ./hccl_all_reduce processes 4
 */

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "acl/acl.h"
#include "hccl/hccl.h"

enum { most_ranks = 8, count = 100000 };

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n%s\n", what, aclGetRecentErrMsg());
  exit(1);
}

#define CHECK(call) require((call) == 0, #call)

/* Rank r gives i + r as element i. */
static void* run_rank(HcclComm comm) {
  const size_t bytes = count * sizeof(float);
  uint32_t rank = 0;
  uint32_t ranks = 0;
  void* host = NULL;
  void* device = NULL;
  aclrtStream stream = NULL;
  CHECK(HcclGetRankId(comm, &rank));
  CHECK(HcclGetRankSize(comm, &ranks));
  CHECK(aclrtSetDevice((int32_t)rank));
  CHECK(aclrtCreateStream(&stream));
  CHECK(aclrtMallocHost(&host, bytes));
  CHECK(aclrtMalloc(&device, bytes, ACL_MEM_MALLOC_HUGE_FIRST));

  float* values = (float*)host;
  for (uint32_t i = 0; i < count; ++i) values[i] = (float)(i + rank);
  CHECK(aclrtMemcpy(device, bytes, host, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
  CHECK(HcclAllReduce(device, device, count, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
  CHECK(aclrtSynchronizeStream(stream));
  CHECK(aclrtMemcpy(host, bytes, device, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
  printf("rank %u of %u: the sums go from %g to %g\n", rank, ranks, values[0], values[count - 1]);

  CHECK(aclrtFree(device));
  CHECK(aclrtFreeHost(host));
  CHECK(aclrtDestroyStream(stream));
  CHECK(HcclCommDestroy(comm));
  CHECK(aclrtResetDevice((int32_t)rank));
  return NULL;
}

static void run_threads(int ranks) {
  int32_t devices[most_ranks] = {0, 1, 2, 3, 4, 5, 6, 7};
  HcclComm comms[most_ranks];
  pthread_t threads[most_ranks];
  CHECK(aclInit(NULL));
  CHECK(HcclCommInitAll((uint32_t)ranks, devices, comms));
  for (int rank = 0; rank < ranks; ++rank)
    CHECK(pthread_create(&threads[rank], NULL, run_rank, comms[rank]));
  for (int rank = 0; rank < ranks; ++rank) CHECK(pthread_join(threads[rank], NULL));
  CHECK(aclFinalize());
}

/* Rank 0 hands its root info to the others through pipes. Under MPI, that is one MPI_Bcast. */
static void run_processes(int ranks) {
  int pipes[most_ranks][2];
  int rank = 0;
  for (int child = 1; child < ranks && rank == 0; ++child) {
    CHECK(pipe(pipes[child]));
    const pid_t id = fork();
    require(id >= 0, "fork");
    if (id == 0) rank = child;
  }

  HcclRootInfo info;
  HcclComm comm = NULL;
  CHECK(aclInit(NULL));
  CHECK(aclrtSetDevice(rank));
  if (rank == 0) {
    CHECK(HcclGetRootInfo(&info));
    for (int child = 1; child < ranks; ++child)
      require(write(pipes[child][1], &info, sizeof info) == (ssize_t)sizeof info, "write");
  } else {
    for (int child = 1; child <= rank; ++child) CHECK(close(pipes[child][1]));
    FILE* from_root = fdopen(pipes[rank][0], "r");
    require(from_root != NULL && fread(&info, sizeof info, 1, from_root) == 1, "read");
    CHECK(fclose(from_root));
  }
  CHECK(HcclCommInitRootInfo((uint32_t)ranks, &info, (uint32_t)rank, &comm));
  run_rank(comm);
  CHECK(aclFinalize());

  int status = 0;
  while (wait(&status) > 0) require(status == 0, "another rank");
}

int main(int argc, char** argv) {
  const long ranks = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
  const int fits = ranks >= 1 && ranks <= most_ranks;
  if (fits && strcmp(argv[1], "threads") == 0) {
    run_threads((int)ranks);
  } else if (fits && strcmp(argv[1], "processes") == 0) {
    run_processes((int)ranks);
  } else {
    fprintf(stderr, "usage: %s threads|processes RANKS, with 1 to %d ranks\n", argv[0], most_ranks);
    return 2;
  }
  return 0;
}
