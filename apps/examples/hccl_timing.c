/* Times an all-reduce as HCCL's benchmarks do, and then sums within half of the ranks. It knows
 * nothing of Plait, and is both C99 and C++. Start it once for each rank, on one host or several:
 *
 *   ./hccl_timing RANK RANKS root-info FILE    rank 0 writes the file, which must not exist yet
 *   ./hccl_timing RANK RANKS rank-table FILE
 *
 * A fifth argument names a folder for a profile.
 */

#define _POSIX_C_SOURCE 200809L

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "acl/acl.h"
#include "acl/acl_prof.h"
#include "hccl/hccl.h"

enum { count = 65536, bytes = count * sizeof(float), rounds = 20, most_ranks = 1024 };

static void check(int code, const char* call) {
  if (code == 0) return;
  fprintf(stderr, "%s gave %d\n%s\n", call, code, aclGetRecentErrMsg());
  exit(1);
}

#define CHECK(call) check(call, #call)

/* In place of MPI_Bcast. The root info holds the job's secret, so only its owner may read the file.
 */
static void share_root_info(const char* path, uint32_t rank, HcclRootInfo* info) {
  const struct timespec pause = {0, 10000000};
  if (rank == 0) CHECK(HcclGetRootInfo(info));
  for (int attempt = 0; attempt < (rank == 0 ? 1 : 12000); ++attempt) {
    const int file =
        rank == 0 ? open(path, O_WRONLY | O_CREAT | O_EXCL, 0600) : open(path, O_RDONLY);
    const ssize_t moved =
        rank == 0 ? write(file, info, sizeof *info) : read(file, info, sizeof *info);
    close(file);
    if (moved == (ssize_t)sizeof *info) return;
    nanosleep(&pause, NULL);
  }
  fprintf(stderr, "cannot pass the root info through %s\n", path);
  exit(1);
}

/* The stream waits at a gate until all calls are queued, so the time is that of the calls alone. */
static float microseconds_of_a_call(void* send, void* recv, HcclComm comm, aclrtStream stream) {
  aclrtEvent gate = NULL;
  aclrtEvent start = NULL;
  aclrtEvent end = NULL;
  float milliseconds = 0;
  CHECK(aclrtCreateEventWithFlag(&gate, ACL_EVENT_SYNC));
  CHECK(aclrtCreateEvent(&start));
  CHECK(aclrtCreateEvent(&end));
  CHECK(aclrtStreamWaitEvent(stream, gate));
  CHECK(aclrtResetEvent(gate, stream));
  for (int round = -2; round < rounds; ++round) {
    if (round == 0) CHECK(aclrtRecordEvent(start, stream));
    CHECK(HcclAllReduce(send, recv, count, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
  }
  CHECK(aclrtRecordEvent(end, stream));
  CHECK(aclrtRecordEvent(gate, NULL));
  CHECK(aclrtSynchronizeEvent(end));
  CHECK(aclrtEventElapsedTime(&milliseconds, start, end));
  CHECK(aclrtDestroyEvent(gate));
  CHECK(aclrtDestroyEvent(start));
  CHECK(aclrtDestroyEvent(end));
  return 1000 * milliseconds / rounds;
}

/* Of the even ranks or the odd ones, on the default stream. */
static int32_t sum_in_half(uint32_t rank, uint32_t ranks, HcclComm comm) {
  uint32_t members[most_ranks / 2];
  uint32_t size = 0;
  HcclCommConfig config;
  HcclComm half = NULL;
  int32_t sum = (int32_t)rank;
  for (uint32_t member = rank % 2; member < ranks; member += 2) members[size++] = member;
  HcclCommConfigInit(&config);
  CHECK(HcclCreateSubCommConfig(&comm, size, members, rank % 2, rank / 2, &config, &half));
  CHECK(HcclAllReduce(&sum, &sum, 1, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM, half, NULL));
  CHECK(aclrtSynchronizeStream(NULL));
  CHECK(HcclCommDestroy(half));
  return sum;
}

static HcclComm join(uint32_t rank, uint32_t ranks, const char* way, const char* path) {
  HcclCommConfig config;
  HcclRootInfo info;
  HcclComm comm = NULL;
  HcclCommConfigInit(&config);
  config.hcclBufferSize = 8;
  strcpy(config.hcclCommName, "timing");
  if (strcmp(way, "rank-table") == 0) {
    CHECK(HcclCommInitClusterInfoConfig(path, rank, &config, &comm));
  } else {
    share_root_info(path, rank, &info);
    CHECK(HcclCommInitRootInfoConfig(ranks, &info, rank, &config, &comm));
  }
  return comm;
}

int main(int argc, char** argv) {
  const uint32_t rank = argc > 4 ? (uint32_t)atoi(argv[1]) : 0;
  const uint32_t ranks = argc > 4 ? (uint32_t)atoi(argv[2]) : 0;
  uint32_t device = 0;
  aclprofConfig* profile = NULL;
  aclrtStream stream = NULL;
  void* host = NULL;
  void* send = NULL;
  void* recv = NULL;
  if (rank >= ranks || ranks > most_ranks) {
    fprintf(stderr, "usage: %s RANK RANKS root-info|rank-table FILE [PROFILE]\n", argv[0]);
    return 2;
  }
  CHECK(aclInit(NULL));
  CHECK(aclrtGetDeviceCount(&device));
  device = rank % device;
  CHECK(aclrtSetDevice((int32_t)device));
  HcclComm comm = join(rank, ranks, argv[3], argv[4]);
  CHECK(aclrtCreateStream(&stream));
  CHECK(aclrtMallocHost(&host, bytes));
  CHECK(aclrtMalloc(&send, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  CHECK(aclrtMalloc(&recv, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  float* values = (float*)host;
  for (int i = 0; i < count; ++i) values[i] = (float)(i % 1000 + rank);
  CHECK(aclrtMemcpyAsync(send, bytes, host, bytes, ACL_MEMCPY_HOST_TO_DEVICE, stream));

  if (argc > 5) {
    CHECK(aclprofInit(argv[5], strlen(argv[5])));
    profile = aclprofCreateConfig(&device, 1, ACL_AICORE_PIPE_UTILIZATION, NULL,
                                  ACL_PROF_TASK_TIME | ACL_PROF_HCCL_TRACE);
    CHECK(aclprofStart(profile));
  }
  const float microseconds = microseconds_of_a_call(send, recv, comm, stream);
  if (argc > 5) {
    CHECK(aclprofStop(profile));
    CHECK(aclprofDestroyConfig(profile));
    CHECK(aclprofFinalize());
  }

  CHECK(aclrtMemcpyAsync(host, bytes, recv, bytes, ACL_MEMCPY_DEVICE_TO_HOST, stream));
  CHECK(aclrtSynchronizeStream(stream));
  int wrong = 0;
  for (int i = 0; i < count; ++i)
    wrong += values[i] != (float)(i % 1000 * ranks + ranks * (ranks - 1) / 2);
  printf("rank %u: %d wrong, its half sums to %d, and a call takes %.1f us\n", rank, wrong,
         sum_in_half(rank, ranks, comm), microseconds);

  CHECK(aclrtFree(send));
  CHECK(aclrtFree(recv));
  CHECK(aclrtFreeHost(host));
  CHECK(aclrtDestroyStream(stream));
  CHECK(HcclCommDestroy(comm));
  CHECK(aclrtResetDevice((int32_t)device));
  CHECK(aclFinalize());
  return wrong != 0;
}
