#pragma once

#include <compare>
#include <map>
#include <mutex>

#include "plait/data_type.hpp"
#include "platform/devices/cuda/card.hpp"

namespace plait::cuda {

using BlasHandle = struct BlasState*;
using BlasProduct = struct BlasProductState*;
using BlasLayout = struct BlasLayoutState*;
using BlasPreference = struct BlasPreferenceState*;

struct BlasAlgorithm {
  std::array<std::uint64_t, 8> data;
};

struct BlasChoice {
  BlasAlgorithm algorithm;
  std::size_t workspace_bytes;
  int state;
  float waves;
  std::array<int, 4> reserved;
};

// As in driver.hpp.
#define PLAIT_BLAS_CONSTANTS(X)                                        \
  X(blas_fp32, CUDA_R_32F, 0)                                          \
  X(blas_fp16, CUDA_R_16F, 2)                                          \
  X(blas_bf16, CUDA_R_16BF, 14)                                        \
  X(sums_in_fp32, CUBLAS_COMPUTE_32F, 68)                              \
  X(sums_of_tf32, CUBLAS_COMPUTE_32F_FAST_TF32, 77)                    \
  X(blas_transposed, CUBLAS_OP_T, 1)                                   \
  X(blas_not_supported, CUBLAS_STATUS_NOT_SUPPORTED, 15)               \
  X(transposes_a, CUBLASLT_MATMUL_DESC_TRANSA, 3)                      \
  X(transposes_b, CUBLASLT_MATMUL_DESC_TRANSB, 4)                      \
  X(batch_count, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)                \
  X(batch_stride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)      \
  X(most_workspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)       \
  X(allowed_reductions, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3) \
  X(alignment_of_a, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)     \
  X(alignment_of_b, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)     \
  X(alignment_of_c, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)     \
  X(alignment_of_d, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)     \
  X(reduces_wide, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)

#define PLAIT_BLAS_CALLS(X)                                                                    \
  X(create, cublasLtCreate, BlasHandle*)                                                       \
  X(destroy, cublasLtDestroy, BlasHandle)                                                      \
  X(create_product, cublasLtMatmulDescCreate, BlasProduct*, int, int)                          \
  X(destroy_product, cublasLtMatmulDescDestroy, BlasProduct)                                   \
  X(set_product, cublasLtMatmulDescSetAttribute, BlasProduct, int, const void*, std::size_t)   \
  X(create_layout, cublasLtMatrixLayoutCreate, BlasLayout*, int, std::uint64_t, std::uint64_t, \
    std::int64_t)                                                                              \
  X(destroy_layout, cublasLtMatrixLayoutDestroy, BlasLayout)                                   \
  X(set_layout, cublasLtMatrixLayoutSetAttribute, BlasLayout, int, const void*, std::size_t)   \
  X(create_preference, cublasLtMatmulPreferenceCreate, BlasPreference*)                        \
  X(destroy_preference, cublasLtMatmulPreferenceDestroy, BlasPreference)                       \
  X(set_preference, cublasLtMatmulPreferenceSetAttribute, BlasPreference, int, const void*,    \
    std::size_t)                                                                               \
  X(choose, cublasLtMatmulAlgoGetHeuristic, BlasHandle, BlasProduct, BlasLayout, BlasLayout,   \
    BlasLayout, BlasLayout, BlasPreference, int, BlasChoice*, int*)                            \
  X(multiply, cublasLtMatmul, BlasHandle, BlasProduct, const void*, const void*, BlasLayout,   \
    const void*, BlasLayout, const void*, const void*, BlasLayout, void*, BlasLayout,          \
    const BlasAlgorithm*, void*, std::size_t, StreamHandle)

#define PLAIT_BLAS_CONSTANT(name, original, value) inline constexpr int name = value;
PLAIT_BLAS_CONSTANTS(PLAIT_BLAS_CONSTANT)
#undef PLAIT_BLAS_CONSTANT

/// A batch of d = a b in cuBLASLt's terms, where a matrix's columns have no gaps.
struct MatrixProduct {
  struct Matrix {
    DataType type = DataType::fp32;
    bool is_transposed = false;
    std::int64_t leading = 0;
    std::int64_t batch_stride = 0;
    std::uint32_t alignment = 0;

    auto operator<=>(const Matrix&) const = default;
  };

  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t batch = 1;
  Matrix a = {};
  Matrix b = {};
  Matrix d = {};
  bool allows_tf32 = false;

  auto operator<=>(const MatrixProduct&) const = default;
};

/// cuBLASLt's algorithm for one such product.
class BlasPlan {
 public:
  /// Within a `Card::Scope`.
  void launch(const void* a, const void* b, void* d, void* workspace, StreamHandle stream) const;
  [[nodiscard]] std::size_t workspace_bytes() const { return choice_.workspace_bytes; }

 private:
  friend class Blas;

  std::shared_ptr<BlasState> handle_;
  std::shared_ptr<BlasProductState> product_;
  std::array<std::shared_ptr<BlasLayoutState>, 3> layouts_;
  BlasChoice choice_{};
};

/// cuBLASLt on one card. Thread-safe.
class Blas {
 public:
  explicit Blas(std::shared_ptr<Card> card) : card_(std::move(card)) {}

  /// Loads the library, which takes a while the first time.
  void start();
  /// Null if the library has no way to do it.
  std::shared_ptr<const BlasPlan> plan_for(const MatrixProduct& product);

 private:
  [[nodiscard]] std::shared_ptr<const BlasPlan> make_plan(const MatrixProduct& product) const;

  std::shared_ptr<Card> card_;
  std::mutex mutex_;
  std::shared_ptr<BlasState> handle_;
  std::map<MatrixProduct, std::shared_ptr<const BlasPlan>> plans_;
};

}  // namespace plait::cuda
