// Plait's declarations of CUDA's calls, constants and structs are NVIDIA's. toolkit.py compiles it.

#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

#include <cstddef>
#include <type_traits>

#include "platform/devices/cuda/blas.hpp"
#include "platform/devices/cuda/driver.hpp"
#include "platform/devices/cuda/nvrtc.hpp"

namespace plait::cuda {
namespace {

template <class Ours, class Theirs>
constexpr bool is_counterpart = std::is_same_v<Ours, Theirs>;

#define SAME_HANDLE(Ours, Theirs) \
  template <>                     \
  constexpr bool is_counterpart<Ours, Theirs> = true
#define SAME_STRUCT(Ours, Theirs)                                                    \
  static_assert(sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs)); \
  SAME_HANDLE(Ours, Theirs)

SAME_HANDLE(Context, CUcontext);
SAME_HANDLE(StreamHandle, CUstream);
SAME_HANDLE(EventHandle, CUevent);
SAME_HANDLE(Module, CUmodule);
SAME_HANDLE(FunctionHandle, CUfunction);
SAME_HANDLE(Pool, CUmemoryPool);
SAME_HANDLE(GraphHandle, CUgraph);
SAME_HANDLE(ExecutableGraph, CUgraphExec);
SAME_HANDLE(NvrtcProgram, nvrtcProgram);
SAME_HANDLE(BlasHandle, cublasLtHandle_t);
SAME_HANDLE(BlasProduct, cublasLtMatmulDesc_t);
SAME_HANDLE(BlasLayout, cublasLtMatrixLayout_t);
SAME_HANDLE(BlasPreference, cublasLtMatmulPreference_t);
SAME_STRUCT(Uuid, CUuuid);
SAME_STRUCT(SharingHandle, CUipcMemHandle);
SAME_STRUCT(PoolProperties, CUmemPoolProps);
SAME_STRUCT(BlasAlgorithm, cublasLtMatmulAlgo_t);
SAME_STRUCT(BlasChoice, cublasLtMatmulHeuristicResult_t);

template <class Ours, class Theirs>
consteval bool agrees() {
  if constexpr (std::is_const_v<Ours> != std::is_const_v<Theirs>) {
    return false;
  } else if constexpr (is_counterpart<std::remove_const_t<Ours>, std::remove_const_t<Theirs>>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return agrees<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else if constexpr (std::is_integral_v<Ours> && std::is_enum_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs);
  } else if constexpr (std::is_integral_v<Ours> && std::is_integral_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs) && std::is_signed_v<Ours> == std::is_signed_v<Theirs>;
  } else {
    return false;
  }
}

template <class... Ours, class Status, class... Theirs>
consteval bool takes(Status (* /*call*/)(Theirs...)) {
  if constexpr (sizeof...(Ours) != sizeof...(Theirs)) {
    return false;
  } else {
    return agrees<Result, Status>() && (agrees<Ours, Theirs>() && ...);
  }
}

static_assert(!takes<unsigned, int>(cuInit) && !takes<int>(cuInit));
static_assert(!takes<StreamHandle, EventHandle>(cuEventRecord));

// The header renames a call to its newest version, which is the one that Plait must ask for.
#define EXPANDED(symbol) #symbol
#define SAME_CALL(name, symbol, ...)                                     \
  static_assert(std::string_view(#symbol) == EXPANDED(symbol), #symbol); \
  static_assert(takes<__VA_ARGS__>(symbol), #symbol);
PLAIT_CUDA_CALLS(SAME_CALL)
PLAIT_NVRTC_CALLS(SAME_CALL)
PLAIT_BLAS_CALLS(SAME_CALL)
SAME_CALL(version, cuDriverGetVersion, int*)
SAME_CALL(error_text, cuGetErrorString, Result, const char**)

#define SAME_CONSTANT(name, original, value) static_assert(name == original, #original);
PLAIT_CUDA_CONSTANTS(SAME_CONSTANT)
PLAIT_BLAS_CONSTANTS(SAME_CONSTANT)

#define SAME_FIELD(Ours, ours, Theirs, theirs)                      \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                agrees<decltype(Ours().ours), decltype(Theirs().theirs)>())
SAME_FIELD(PoolProperties, allocation_type, CUmemPoolProps, allocType);
SAME_FIELD(PoolProperties, handle_types, CUmemPoolProps, handleTypes);
SAME_FIELD(PoolProperties, location_type, CUmemPoolProps, location.type);
SAME_FIELD(PoolProperties, card, CUmemPoolProps, location.id);
SAME_FIELD(PoolProperties, security_attributes, CUmemPoolProps, win32SecurityAttributes);
SAME_FIELD(BlasChoice, algorithm, cublasLtMatmulHeuristicResult_t, algo);
SAME_FIELD(BlasChoice, workspace_bytes, cublasLtMatmulHeuristicResult_t, workspaceSize);
SAME_FIELD(BlasChoice, state, cublasLtMatmulHeuristicResult_t, state);
static_assert(PoolProperties().allocation_type == CU_MEM_ALLOCATION_TYPE_PINNED &&
              PoolProperties().handle_types == CU_MEM_HANDLE_TYPE_NONE &&
              PoolProperties().location_type == CU_MEM_LOCATION_TYPE_DEVICE);

}  // namespace
}  // namespace plait::cuda
