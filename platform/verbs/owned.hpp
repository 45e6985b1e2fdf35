#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <memory>
#include <string_view>

namespace plait::verbs {

struct Destroy {
  void operator()(ibv_device** list) const { ::ibv_free_device_list(list); }
  void operator()(ibv_context* context) const { ::ibv_close_device(context); }
  void operator()(ibv_pd* domain) const { ::ibv_dealloc_pd(domain); }
  void operator()(ibv_mr* region) const { ::ibv_dereg_mr(region); }
  void operator()(ibv_comp_channel* channel) const { ::ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq* queue) const { ::ibv_destroy_cq(queue); }
  void operator()(ibv_qp* pair) const { ::ibv_destroy_qp(pair); }
};

template <class Object>
using Owned = std::unique_ptr<Object, Destroy>;

/// Verbs want unused fields to be zero, even those of an enum that has no such value.
template <class Attributes>
Attributes zeroed() {
  return Attributes{};  // NOLINT(bugprone-invalid-enum-default-initialization)
}

/// Throws "cannot `action`: the cause", and names the limit on pinned memory if that may be it.
[[noreturn]] void throw_verbs_error(std::string_view action, int code);

/// For the verbs that return an object, or null with `errno` set.
template <class Object>
Owned<Object> own(Object* object, std::string_view action) {
  if (object == nullptr) throw_verbs_error(action, errno);
  return Owned<Object>(object);
}

/// For the verbs that return 0, or the value of `errno`.
inline void check(int code, std::string_view action) {
  if (code != 0) throw_verbs_error(action, code > 0 ? code : errno);
}

}  // namespace plait::verbs
