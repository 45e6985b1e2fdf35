// The driver's start, its cards and their primary contexts.

#include <pthread.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "tests/cuda/stand_in/calls.hpp"

namespace plait::stand_in {
namespace {

struct Context {
  int users = 0;
};

struct Counts {
  std::mutex mutex;
  std::map<std::string, long long, std::less<>> calls;
};

std::array<Context, 8> contexts;
int card_count = 0;
int lasting_error = 0;
bool is_forked = false;

// Plain values, since a thread may call while it ends.
thread_local std::array<Context*, 16> context_stack;
thread_local std::size_t context_depth = 0;
thread_local bool may_call = true;

Context* top_context() { return context_depth == 0 ? nullptr : context_stack[context_depth - 1]; }

void push(Context* context) {
  require(context >= contexts.data() && context < contexts.data() + card_count, invalid_context,
          "that is no context");
  require(context_depth < context_stack.size(), invalid_value,
          "contexts are pushed and not popped");
  context_stack[context_depth++] = context;
}

int attribute_of_card(int attribute) {
  switch (attribute) {
    case 16:
      return static_cast<int>(knob("MULTIPROCESSORS", 4));
    case 75:
      return capability() / 10;
    case 76:
      return capability() % 10;
    case 97:
      return most_shared_bytes();
    default:
      throw Refusal{invalid_value, "the stand-in lacks that attribute"};
  }
}

}  // namespace

long long knob(const char* name, long long otherwise) {
  const char* text = std::getenv((std::string("PLAIT_STAND_IN_") + name).c_str());
  return text != nullptr && *text != '\0' ? std::strtoll(text, nullptr, 10) : otherwise;
}

int capability() { return static_cast<int>(knob("CAPABILITY", 90)); }
// With a release before torch's, Plait asks for libraries of other names than torch has loaded.
int driver_version() { return static_cast<int>(knob("VERSION", 12080)); }
int most_shared_bytes() {
  return (capability() == 90 ? 227 : capability() == 80 ? 163 : 99) * 1024;
}

std::mutex& driver_mutex() { return lasting<std::mutex>(); }

void count_call(const char* symbol) {
  auto& counts = lasting<Counts>();
  const std::scoped_lock lock(counts.mutex);
  ++counts.calls[symbol];
}

int serve(const char* symbol, Needs needs, const std::function<void()>& body) {
  if (is_forked) return not_initialized;
  count_call(symbol);
  const std::scoped_lock lock(driver_mutex());
  try {
    require(may_call, not_permitted, "a host function may not call CUDA");
    require(needs == Needs::nothing || card_count > 0, not_initialized, "cuInit comes first");
    if (needs == Needs::context) {
      require(top_context() != nullptr && top_context()->users > 0, invalid_context,
              "the thread has no context");
      require_unspoiled();
    }
    body();
    return 0;
  } catch (const Refusal& refusal) {
    if (!refusal.reason.empty())
      std::fprintf(stderr, "stand-in: %s is refused: %s\n", symbol, refusal.reason.c_str());
    return refusal.code;
  }
}

int current_card() { return static_cast<int>(top_context() - contexts.data()); }
void require_card(int card) { require(card >= 0 && card < card_count, invalid_device); }
void require_unspoiled() { require(lasting_error == 0, lasting_error); }
void forbid_calls_on_this_thread() { may_call = false; }

void spoil_contexts(const Refusal& refusal) {
  if (lasting_error != 0) return;
  std::fprintf(stderr, "stand-in: the card faults: %s\n", refusal.reason.c_str());
  lasting_error = refusal.code;
}

/// How often the function of that name has been called.
PLAIT_ENTRY long long plait_stand_in_calls(const char* symbol) {
  auto& counts = lasting<Counts>();
  const std::scoped_lock lock(counts.mutex);
  return counts.calls[symbol];
}

// NOLINTBEGIN(readability-identifier-naming)

PLAIT_ENTRY int cuDriverGetVersion(int* version) {
  *version = driver_version();
  return 0;
}

PLAIT_ENTRY int cuGetErrorString(int code, const char** text) {
  *text = code == out_of_memory        ? "out of memory"
          : code == illegal_address    ? "an illegal memory access was encountered"
          : code == misaligned_address ? "misaligned address"
                                       : "refused by the stand-in";
  return 0;
}

/// The real NVRTC asks for the driver's cache of code, and crashes if there is no such call.
PLAIT_ENTRY int cuGetExportTable(const void** /*table*/, const void* /*name*/) {
  return not_supported;
}

PLAIT_ENTRY int cuInit(unsigned flags) {
  return serve(__func__, Needs::nothing, [&] {
    require(flags == 0, invalid_value, "the flags must be 0");
    if (card_count > 0) return;
    card_count = static_cast<int>(std::min<long long>(knob("CARDS", 1), contexts.size()));
    require(card_count > 0, no_device);
    ::pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  });
}

PLAIT_ENTRY int cuDeviceGetCount(int* count) {
  return serve(__func__, Needs::start, [&] { *count = card_count; });
}

PLAIT_ENTRY int cuDeviceGet(int* card, int ordinal) {
  return serve(__func__, Needs::start, [&] {
    require_card(ordinal);
    *card = ordinal;
  });
}

PLAIT_ENTRY int cuDeviceGetName(char* name, int size, int card) {
  return serve(__func__, Needs::start, [&] {
    require_card(card);
    std::snprintf(name, size, "Stand-in");
  });
}

PLAIT_ENTRY int cuDeviceGetUuid_v2(char* uuid, int card) {
  return serve(__func__, Needs::start, [&] {
    require_card(card);
    std::snprintf(uuid, 16, "stand-in card %c", '0' + card);
  });
}

PLAIT_ENTRY int cuDeviceGetAttribute(int* value, int attribute, int card) {
  return serve(__func__, Needs::start, [&] {
    require_card(card);
    *value = attribute_of_card(attribute);
  });
}

PLAIT_ENTRY int cuDevicePrimaryCtxRetain(Context** context, int card) {
  return serve(__func__, Needs::start, [&] {
    require_card(card);
    *context = &contexts[card];
    ++contexts[card].users;
  });
}

PLAIT_ENTRY int cuDevicePrimaryCtxRelease_v2(int card) {
  return serve(__func__, Needs::start, [&] {
    require_card(card);
    require(contexts[card].users > 0, invalid_context, "it is not retained");
    --contexts[card].users;
  });
}

PLAIT_ENTRY int cuCtxGetCurrent(Context** context) {
  return serve(__func__, Needs::start, [&] { *context = top_context(); });
}

PLAIT_ENTRY int cuCtxSetCurrent(Context* context) {
  return serve(__func__, Needs::start, [&] {
    if (context_depth > 0) --context_depth;
    if (context != nullptr) push(context);
  });
}

PLAIT_ENTRY int cuCtxGetDevice(int* card) {
  return serve(__func__, Needs::start, [&] {
    require(top_context() != nullptr, invalid_context);
    *card = current_card();
  });
}

PLAIT_ENTRY int cuCtxPushCurrent_v2(Context* context) {
  return serve(__func__, Needs::start, [&] { push(context); });
}

PLAIT_ENTRY int cuCtxPopCurrent_v2(Context** context) {
  return serve(__func__, Needs::start, [&] {
    require(context_depth > 0, invalid_context, "the thread has no context");
    if (context != nullptr) *context = top_context();
    --context_depth;
  });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace plait::stand_in
