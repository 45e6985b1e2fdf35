/* The types of HCCL's C API, on Plait. */

#ifndef PLAIT_HCCL_HCCL_TYPES_H
#define PLAIT_HCCL_HCCL_TYPES_H

/* NOLINTBEGIN(readability-identifier-naming,modernize-*): this is C, with HCCL's names. */

#include <stdint.h>

/* Plait returns those that have a comment. */
typedef enum HcclResult {
  HCCL_SUCCESS = 0,
  HCCL_E_PARA = 1,        /* A bad argument or setting, or ranks that made different calls. */
  HCCL_E_PTR = 2,         /* A null pointer or handle. */
  HCCL_E_MEMORY = 3,      /* The heap is exhausted. */
  HCCL_E_INTERNAL = 4,    /* A fault in Plait. */
  HCCL_E_NOT_SUPPORT = 5, /* A type that the call cannot take. */
  HCCL_E_NOT_FOUND = 6,
  HCCL_E_UNAVAIL = 7,            /* A rank dropped a pending call, or no handle is free. */
  HCCL_E_SYSCALL = 8,            /* The machine refused something. */
  HCCL_E_TIMEOUT = 9,            /* A rank did not take part in time. */
  HCCL_E_OPEN_FILE_FAILURE = 10, /* The rank table cannot be opened. */
  HCCL_E_TCP_CONNECT = 11,
  HCCL_E_ROCE_CONNECT = 12,
  HCCL_E_TCP_TRANSFER = 13,
  HCCL_E_ROCE_TRANSFER = 14,
  HCCL_E_RUNTIME = 15,
  HCCL_E_DRV = 16,
  HCCL_E_PROFILING = 17,
  HCCL_E_CCE = 18,
  HCCL_E_NETWORK = 19,
  HCCL_E_AGAIN = 20,
  HCCL_E_REMOTE = 21 /* A rank died, left, or cannot be reached. */
} HcclResult;

typedef enum HcclDataType {
  HCCL_DATA_TYPE_INT8 = 0,
  HCCL_DATA_TYPE_INT16 = 1,
  HCCL_DATA_TYPE_INT32 = 2,
  HCCL_DATA_TYPE_FP16 = 3,
  HCCL_DATA_TYPE_FP32 = 4,
  HCCL_DATA_TYPE_INT64 = 5,
  HCCL_DATA_TYPE_UINT64 = 6,
  HCCL_DATA_TYPE_UINT8 = 7,
  HCCL_DATA_TYPE_UINT16 = 8,
  HCCL_DATA_TYPE_UINT32 = 9,
  HCCL_DATA_TYPE_FP64 = 10,
  HCCL_DATA_TYPE_BFP16 = 11,
  HCCL_DATA_TYPE_INT128 = 12, /* Not supported. */
  /* These four can be moved, but not reduced. */
  HCCL_DATA_TYPE_HIF8 = 14,
  HCCL_DATA_TYPE_FP8E4M3 = 15,
  HCCL_DATA_TYPE_FP8E5M2 = 16,
  HCCL_DATA_TYPE_FP8E8M0 = 17,
  HCCL_DATA_TYPE_RESERVED = 255
} HcclDataType;

typedef enum HcclReduceOp {
  HCCL_REDUCE_SUM = 0,
  HCCL_REDUCE_PROD = 1,
  HCCL_REDUCE_MAX = 2,
  HCCL_REDUCE_MIN = 3,
  HCCL_REDUCE_RESERVED = 255
} HcclReduceOp;

/* One rank's membership of a group. */
typedef void* HcclComm;

#define HCCL_ROOT_INFO_BYTES 4108

/* Where the ranks of one communicator meet, and their secret. Copy it as bytes. */
typedef struct HcclRootInfo {
  char internal[HCCL_ROOT_INFO_BYTES];
} HcclRootInfo;

#define HCCL_COMM_CONFIG_INFO_BYTES 24U
#define COMM_NAME_MAX_LENGTH 128U
#define UDI_MAX_LENGTH 128U
#define HCCL_COMM_ALGO_MAX_LENGTH 1600U
#define HCCL_COMM_RETRY_ENABLE_MAX_LENGTH 50U
#define HCCL_COMM_RETRY_PARAMS_MAX_LENGTH 128U

/* One communicator's settings. HcclCommConfigInit leaves a number unset by setting all its bits,
 * and a text by making it empty. A field that is set wins over the variables PLAIT_X and HCCL_X,
 * for the X in its comment. Fields with no comment are ignored. */
typedef struct HcclCommConfig {
  char reserved[HCCL_COMM_CONFIG_INFO_BYTES]; /* Leave it as it is. */
  uint32_t hcclBufferSize;                    /* BUFFSIZE, in MiB. */
  uint32_t hcclDeterministic;                 /* DETERMINISTIC: 0, 1, or 2 for strict. */
  char hcclCommName[COMM_NAME_MAX_LENGTH];    /* For errors, traces and HcclGetCommName. */
  char hcclUdi[UDI_MAX_LENGTH];
  uint32_t hcclOpExpansionMode;
  uint32_t hcclRdmaTrafficClass; /* RDMA_TC: a multiple of 4, up to 252. */
  uint32_t hcclRdmaServiceLevel; /* RDMA_SL: up to 7. */
  uint32_t hcclWorldRankID;
  uint64_t hcclJobID;
  uint8_t aclGraphZeroCopyEnable;
  int32_t hcclExecTimeOut;                  /* EXEC_TIMEOUT, in seconds; 0 for ever. */
  char hcclAlgo[HCCL_COMM_ALGO_MAX_LENGTH]; /* ALGO. */
  char hcclRetryEnable[HCCL_COMM_RETRY_ENABLE_MAX_LENGTH]; /* OP_RETRY_ENABLE. */
  char hcclRetryParams[HCCL_COMM_RETRY_PARAMS_MAX_LENGTH];
  uint64_t hcclSymWinMaxMemSizePerRank;
} HcclCommConfig;

/* A field of HcclCommConfig may be set if its value here is below HcclGetCommConfigCapability(). */
typedef enum HcclCommConfigCapability {
  HCCL_COMM_CONFIG_BUFFER_SIZE,
  HCCL_COMM_CONFIG_DETERMINISTIC,
  HCCL_COMM_CONFIG_COMM_NAME,
  HCCL_COMM_CONFIG_OP_EXPANSION,
  HCCL_COMM_CONFIG_SUPPORT_INIT_BY_ENV,
  HCCL_COMM_CONFIG_WORLD_RANKID,
  HCCL_COMM_CONFIG_JOBID,
  HCCL_COMM_CONFIG_ACLGRAPH_ZEROCOPY_ENABLE,
  HCCL_COMM_CONFIG_EXEC_TIMEOUT,
  HCCL_COMM_CONFIG_ALGO,
  HCCL_COMM_CONFIG_RETRY,
  HCCL_COMM_CONFIG_RESERVED
} HcclCommConfigCapability;

typedef void* HcclCommSymWindow;

typedef enum HcclSendRecvType { HCCL_SEND = 0, HCCL_RECV = 1 } HcclSendRecvType;

typedef struct HcclSendRecvItem {
  HcclSendRecvType sendRecvType;
  void* buf;
  uint64_t count;
  HcclDataType dataType;
  uint32_t remoteRank;
} HcclSendRecvItem;

/* NOLINTEND(readability-identifier-naming,modernize-*) */

#endif
