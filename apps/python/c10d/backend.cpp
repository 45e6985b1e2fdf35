// A backend's life, from the store to its shutdown. Its operations are in collectives.cpp.

#include "apps/python/c10d/backend.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "apps/python/c10d/errors.hpp"

namespace plait::pytorch {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

/// It polls, since torch's own wait logs each timeout and lets no Ctrl-C in.
class TorchStore final : public Store {
 public:
  explicit TorchStore(c10d::Store& store) : store_(store) {}

  void set(const std::string& key, const std::string& value) override { store_.set(key, value); }

  std::optional<std::string> get(const std::string& key, milliseconds timeout) override {
    const auto start = std::chrono::steady_clock::now();
    while (!store_.check({key})) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited >= timeout) return std::nullopt;
      if (waited >= 100ms && signal_handler_raised())
        throw Error(ErrorKind::aborted, "interrupted");
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(100us + waited / 8, 20ms));
    }
    return store_.get_to_str(key);
  }

 private:
  c10d::Store& store_;
};

Communicator join(const Runtime& runtime, c10d::Store& store, int rank, int size,
                  milliseconds timeout, const std::string& name) {
  CommunicatorOptions options{.name = name};
  options.timeout = CallOptions(std::max(timeout, 1ms)).timeout;  // For compiled graphs.
  // A short timeout is meant for calls, and ranks need some time to start.
  if (std::getenv("PLAIT_CONNECT_TIMEOUT") == nullptr)
    options.connect_timeout = std::max<milliseconds>(timeout, 10s);
  try {
    TorchStore adapted(store);
    return Communicator::from_store(runtime, adapted, rank, size, options);
  } catch (const Error& error) {
    raise_in_python(error);
  }
}

}  // namespace

Backend::Backend(const Runtime& runtime, std::shared_ptr<CallbackThreads> threads,
                 c10d::Store& store, int rank, int size, milliseconds timeout,
                 const std::string& name)
    : c10d::Backend(rank, size),
      runtime_(runtime),
      threads_(std::move(threads)),
      timeout_(timeout),
      group_(runtime, join(runtime, store, rank, size, timeout, name)) {}

std::string Backend::recent_calls_json() {
  return group_.ask([](const Communicator& group) { return group.recent_calls_json(); });
}

c10::intrusive_ptr<Backend::Options> Backend::getBackendOptions() {
  return c10::make_intrusive<Options>(getBackendName(), timeout_.load());
}

c10::intrusive_ptr<c10d::Backend> Backend::split(const c10::intrusive_ptr<c10d::Store>& store,
                                                 const std::vector<int>& ranks,
                                                 const c10::intrusive_ptr<Options>& options) {
  const auto own = std::ranges::find(ranks, rank_);
  if (own == ranks.end()) return nullptr;
  return c10::make_intrusive<Backend>(
      runtime_, threads_, *store, static_cast<int>(own - ranks.begin()),
      static_cast<int>(ranks.size()), options->timeout, options->group_name);
}

void Backend::shutdown() {
  std::exception_ptr interrupt;
  try {
    group_.record().wait();
  } catch (const Error&) {
    interrupt = raised_by_signal_handler();  // Any other error belongs to its work.
  }
  group_.close();
  if (interrupt) std::rethrow_exception(interrupt);
}

}  // namespace plait::pytorch
