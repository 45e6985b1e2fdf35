#include "apps/python/c10d/sparse.hpp"

#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "apps/python/c10d/no_autograd.hpp"
#include "plait/error.hpp"

namespace plait::pytorch {
namespace {

/// Every rank's rows, in rank order.
at::Tensor gather_rows(Communicator& group, const at::Tensor& own,
                       const std::vector<std::int64_t>& rows, const CallOptions& how) {
  std::vector<std::int64_t> shape = own.sizes().vec();
  shape[0] = std::reduce(rows.begin(), rows.end());
  const at::Tensor all = at::empty(shape, own.options());
  Staging staging;
  const ConstBuffer input = staging.read(own);
  staging.copies_in.make_all();
  group.all_gather_v(input, elements_of(all), {counts_of(all.split_with_sizes(rows))}, how);
  return all;
}

}  // namespace

void all_reduce_sparse(Communicator& group, const at::Tensor& tensor, const Reduction& reduction,
                       const CallOptions& how) {
  const NoAutograd guard;
  const at::Tensor own = tensor.coalesce();

  // The count of entries, and then what must be the same on all ranks.
  std::vector<std::int64_t> header{own._nnz(), own.sparse_dim()};
  header.insert(header.end(), own.sizes().begin(), own.sizes().end());
  std::vector<std::int64_t> headers(header.size() * group.size());
  group.all_gather(header, headers, how);
  std::vector<std::int64_t> rows;
  for (int rank = 0; rank < group.size(); ++rank) {
    const at::IntArrayRef theirs =
        at::IntArrayRef(headers).slice(rank * header.size(), header.size());
    const at::IntArrayRef first = at::IntArrayRef(headers).slice(0, header.size());
    TORCH_CHECK(theirs.slice(1) == first.slice(1), "sparse all_reduce: rank 0 passed shape ",
                first.slice(2), " with ", first[1], " sparse dimensions, but rank ", rank,
                " passed ", theirs.slice(2), " with ", theirs[1]);
    rows.push_back(theirs[0]);
  }

  const at::Tensor indices = gather_rows(group, own._indices().t(), rows, how).t();
  const at::Tensor values = gather_rows(
      group, reduction.factor.defined() ? own._values().mul(reduction.factor) : own._values(), rows,
      how);
  const at::Tensor sum =
      at::_sparse_coo_tensor_unsafe(indices, values, own.sizes(), own.options()).coalesce();
  if (reduction.op == Op::avg) sum._values().div_(group.size());
  tensor.copy_(sum);
}

}  // namespace plait::pytorch
