#include "platform/devices/cuda/blas.hpp"

#include <fmt/format.h>

#include "plait/error.hpp"
#include "platform/devices/cuda/libraries.hpp"

namespace plait::cuda {
namespace {

/// What NVIDIA recommends for sm_90.
constexpr std::uint64_t most_blas_workspace = std::uint64_t{32} << 20U;
constexpr std::size_t most_plans = 4096;

template <class... Parameters>
struct BlasCall {
  const char* symbol;
  int (*attempt)(Parameters...);

  void check(int status) const {
    if (status == 0) return;
    throw Error(ErrorKind::system, fmt::format("{} failed with status {}", symbol, status));
  }
  void operator()(Parameters... arguments) const { check(attempt(arguments...)); }
};

struct BlasCalls {
  Library library = open_toolkit_library("cublasLt", "cublas", driver().version);
#define PLAIT_BLAS_CALL(name, symbol, ...) \
  BlasCall<__VA_ARGS__> name{#symbol, library.find<int(__VA_ARGS__)>(#symbol)};
  PLAIT_BLAS_CALLS(PLAIT_BLAS_CALL)
#undef PLAIT_BLAS_CALL
};

const BlasCalls& blas() {
  static const BlasCalls loaded;
  return loaded;
}

template <class Setter, class Object, class Value>
void set_attribute(const Setter& setter, const Object& object, int attribute, Value value) {
  setter(object.get(), attribute, &value, sizeof value);
}

std::shared_ptr<BlasLayoutState> layout_for(const MatrixProduct::Matrix& matrix, std::int64_t rows,
                                            std::int64_t columns, std::int64_t batch) {
  if (matrix.is_transposed) std::swap(rows, columns);
  const int type = matrix.type == DataType::fp32   ? blas_fp32
                   : matrix.type == DataType::fp16 ? blas_fp16
                                                   : blas_bf16;
  BlasLayout made = nullptr;
  blas().create_layout(&made, type, rows, columns, matrix.leading);
  std::shared_ptr<BlasLayoutState> layout(made, blas().destroy_layout.attempt);
  if (batch == 1) return layout;
  set_attribute(blas().set_layout, layout, batch_count, static_cast<std::int32_t>(batch));
  set_attribute(blas().set_layout, layout, batch_stride, matrix.batch_stride);
  return layout;
}

}  // namespace

void BlasPlan::launch(const void* a, const void* b, void* d, void* workspace,
                      StreamHandle stream) const {
  constexpr float one = 1;
  constexpr float zero = 0;
  blas().multiply(handle_.get(), product_.get(), &one, a, layouts_[0].get(), b, layouts_[1].get(),
                  &zero, d, layouts_[2].get(), d, layouts_[2].get(), &choice_.algorithm, workspace,
                  workspace_bytes(), stream);
}

void Blas::start() {
  const std::scoped_lock lock(mutex_);
  if (handle_) return;
  const Card::Scope scope(*card_);
  BlasHandle made = nullptr;
  blas().create(&made);
  handle_ = card_->own(
      made, [](const Card::Scope& /*scope*/, BlasHandle held) { blas().destroy.attempt(held); });
}

std::shared_ptr<const BlasPlan> Blas::plan_for(const MatrixProduct& product) {
  start();
  const std::scoped_lock lock(mutex_);
  if (const auto found = plans_.find(product); found != plans_.end()) return found->second;
  if (plans_.size() == most_plans) plans_.clear();
  return plans_.emplace(product, make_plan(product)).first->second;
}

std::shared_ptr<const BlasPlan> Blas::make_plan(const MatrixProduct& product) const {
  const Card::Scope scope(*card_);
  const BlasCalls& calls = blas();
  auto plan = std::make_shared<BlasPlan>();
  plan->handle_ = handle_;
  BlasProduct made = nullptr;
  const bool rounds = product.allows_tf32 && product.a.type == DataType::fp32;
  calls.create_product(&made, rounds ? sums_of_tf32 : sums_in_fp32, blas_fp32);
  plan->product_.reset(made, calls.destroy_product.attempt);
  if (product.a.is_transposed)
    set_attribute(calls.set_product, plan->product_, transposes_a, blas_transposed);
  if (product.b.is_transposed)
    set_attribute(calls.set_product, plan->product_, transposes_b, blas_transposed);
  plan->layouts_ = {layout_for(product.a, product.m, product.k, product.batch),
                    layout_for(product.b, product.k, product.n, product.batch),
                    layout_for(product.d, product.m, product.n, product.batch)};

  BlasPreference wishes = nullptr;
  calls.create_preference(&wishes);
  const std::shared_ptr<BlasPreferenceState> preference(wishes, calls.destroy_preference.attempt);
  set_attribute(calls.set_preference, preference, most_workspace, most_blas_workspace);
  // Partial sums are not rounded to 16 bits.
  set_attribute(calls.set_preference, preference, allowed_reductions, reduces_wide);
  set_attribute(calls.set_preference, preference, alignment_of_a, product.a.alignment);
  set_attribute(calls.set_preference, preference, alignment_of_b, product.b.alignment);
  set_attribute(calls.set_preference, preference, alignment_of_c, product.d.alignment);
  set_attribute(calls.set_preference, preference, alignment_of_d, product.d.alignment);
  int found = 0;
  const auto& [a, b, d] = plan->layouts_;
  const int status = calls.choose.attempt(handle_.get(), made, a.get(), b.get(), d.get(), d.get(),
                                          wishes, 1, &plan->choice_, &found);
  if (status != blas_not_supported) calls.choose.check(status);
  return status == 0 && found == 1 ? plan : nullptr;
}

}  // namespace plait::cuda
