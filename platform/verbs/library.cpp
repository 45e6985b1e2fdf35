// The functions of libibverbs that Plait calls, each of which passes the call to the system's copy.
//
// That copy is loaded on first use. So Plait runs where it is absent, and a wheel need not bring
// one of its own, which could not load the system's drivers. These definitions are hidden from the
// rest of the process. Posting and polling go straight to the driver, and never come through here.

#include <dlfcn.h>
#include <fmt/format.h>
#include <infiniband/verbs.h>

#include "plait/error.hpp"

namespace plait::verbs {
namespace {

void* open_library() {
  void* library = ::dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Error(
        ErrorKind::system,
        fmt::format("cannot load libibverbs ({}); install libibverbs1 and ibverbs-providers",
                    ::dlerror()));
  }
  return library;
}

void* find(const char* name) {
  static void* const library = open_library();
  void* function = ::dlsym(library, name);
  if (function == nullptr) {
    throw Error(ErrorKind::system, fmt::format("libibverbs is too old: it has no {}", name));
  }
  return function;
}

template <auto own, class... Arguments>
auto call(const char* name, Arguments... arguments) {
  static const auto original = reinterpret_cast<decltype(own)>(find(name));
  return original(arguments...);
}

}  // namespace
}  // namespace plait::verbs

// The header hides these behind macros, whose inline code calls the functions.
#undef ibv_get_device_list
#undef ibv_query_port
#undef ibv_reg_mr

#define PLAIT_PASS(name, ...) plait::verbs::call<&(name)>(#name __VA_OPT__(, ) __VA_ARGS__)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ibv_device** ibv_get_device_list(int* count) { return PLAIT_PASS(ibv_get_device_list, count); }
void ibv_free_device_list(ibv_device** list) { PLAIT_PASS(ibv_free_device_list, list); }
const char* ibv_get_device_name(ibv_device* device) {
  return PLAIT_PASS(ibv_get_device_name, device);
}
ibv_fork_status ibv_is_fork_initialized() { return PLAIT_PASS(ibv_is_fork_initialized); }
int ibv_fork_init() { return PLAIT_PASS(ibv_fork_init); }

ibv_context* ibv_open_device(ibv_device* device) { return PLAIT_PASS(ibv_open_device, device); }
int ibv_close_device(ibv_context* context) { return PLAIT_PASS(ibv_close_device, context); }
int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
  return PLAIT_PASS(ibv_query_device, context, attributes);
}
int ibv_query_port(ibv_context* context, uint8_t port, _compat_ibv_port_attr* attributes) {
  return PLAIT_PASS(ibv_query_port, context, port, attributes);
}
int _ibv_query_gid_ex(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* entry,
                      uint32_t flags, size_t entry_bytes) {
  return PLAIT_PASS(_ibv_query_gid_ex, context, port, index, entry, flags, entry_bytes);
}

ibv_pd* ibv_alloc_pd(ibv_context* context) { return PLAIT_PASS(ibv_alloc_pd, context); }
int ibv_dealloc_pd(ibv_pd* domain) { return PLAIT_PASS(ibv_dealloc_pd, domain); }
ibv_mr* ibv_reg_mr(ibv_pd* domain, void* data, size_t bytes, int access) {
  return PLAIT_PASS(ibv_reg_mr, domain, data, bytes, access);
}
ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* data, size_t bytes, uint64_t iova, unsigned access) {
  return PLAIT_PASS(ibv_reg_mr_iova2, domain, data, bytes, iova, access);
}
int ibv_dereg_mr(ibv_mr* region) { return PLAIT_PASS(ibv_dereg_mr, region); }

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return PLAIT_PASS(ibv_create_comp_channel, context);
}
int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return PLAIT_PASS(ibv_destroy_comp_channel, channel);
}
ibv_cq* ibv_create_cq(ibv_context* context, int capacity, void* owner, ibv_comp_channel* channel,
                      int vector) {
  return PLAIT_PASS(ibv_create_cq, context, capacity, owner, channel, vector);
}
int ibv_destroy_cq(ibv_cq* queue) { return PLAIT_PASS(ibv_destroy_cq, queue); }
int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void** owner) {
  return PLAIT_PASS(ibv_get_cq_event, channel, queue, owner);
}
void ibv_ack_cq_events(ibv_cq* queue, unsigned count) {
  PLAIT_PASS(ibv_ack_cq_events, queue, count);
}
const char* ibv_wc_status_str(ibv_wc_status status) {
  return PLAIT_PASS(ibv_wc_status_str, status);
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* attributes) {
  return PLAIT_PASS(ibv_create_qp, domain, attributes);
}
int ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* attributes, int mask) {
  return PLAIT_PASS(ibv_modify_qp, pair, attributes, mask);
}
int ibv_destroy_qp(ibv_qp* pair) { return PLAIT_PASS(ibv_destroy_qp, pair); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
