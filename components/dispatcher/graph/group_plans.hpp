#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "bus/actor.hpp"
#include "interfaces/collective/executable_cache.hpp"
#include "interfaces/collective/marshalling.hpp"
#include "interfaces/host/current_error.hpp"

namespace plait {

/// The prepared calls that the graphs of one group share. Thread-safe.
class GroupPlans : public std::enable_shared_from_this<GroupPlans> {
 public:
  using Entry = ExecutableCache::Entry;
  /// With the plan, or else with why there is none.
  using Handler = std::function<void(const Entry&, const SharedError&)>;

  /// `context` is the dispatcher's.
  GroupPlans(Context& context, Handle group) : context_(context), group_(group) {}

  /// Leaves `plan` alone and returns false if there is none. It allocates nothing.
  bool find(const CallKind& kind, Entry& plan);

  /// Returns at once. `handler` runs later, as one of the dispatcher's.
  void request(const CallKind& kind, Handler handler);

 private:
  struct Request {
    CallKind kind;
    Handler handler;
  };

  void serve(const Request& request);
  void take_answer(const Request& request, const Payload& answer);

  Context& context_;
  Handle group_;
  std::mutex mutex_;
  ExecutableCache cache_;
  /// One plan is made at a time, since it often serves the requests behind it too. Those belong to
  /// the open question, so that they go with the actor. Only its handlers touch this.
  std::weak_ptr<std::vector<Request>> waiting_;
};

}  // namespace plait
