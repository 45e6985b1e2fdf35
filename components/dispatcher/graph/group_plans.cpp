#include "components/dispatcher/graph/group_plans.hpp"

#include "interfaces/collective/preparing.hpp"
#include "interfaces/host/actor_names.hpp"

namespace plait {

bool GroupPlans::find(const CallKind& kind, Entry& plan) {
  const std::scoped_lock lock(mutex_);
  const Entry* found = cache_.find(kind.key(), kind.bytes);
  if (found != nullptr) plan = *found;
  return found != nullptr;
}

void GroupPlans::request(const CallKind& kind, Handler handler) {
  context_.errand([self = shared_from_this(), request = Request{kind, std::move(handler)}] {
    self->serve(request);
  })();
}

void GroupPlans::serve(const Request& request) {
  if (Entry plan; find(request.kind, plan)) {
    request.handler(plan, nullptr);
    return;
  }
  if (const auto waiting = waiting_.lock()) {
    waiting->push_back(request);
    return;
  }
  const auto waiting = std::make_shared<std::vector<Request>>();
  waiting_ = waiting;
  const Payload question = Payload::make<schema::Prepare>([&](auto prepare) {
    prepare.setGroup(group_);
    encode(request.kind, prepare);
  });
  // By its name, so that an actor in front of this one is asked as it is for any other call.
  context_.ask(actors::dispatcher, question, forever,
               [self = shared_from_this(), request, waiting](const Payload& answer) {
                 self->waiting_.reset();
                 self->take_answer(request, answer);
                 for (const Request& next : *waiting) self->serve(next);
               });
}

void GroupPlans::take_answer(const Request& request, const Payload& answer) {
  Entry plan;
  SharedError error;
  try {
    const auto reply = answer.as<schema::Prepare::Reply>();
    plan = cache_entry(request.kind, reply,
                       context_.services().handles.take<Executable>(reply.getExecutable()));
    const std::scoped_lock lock(mutex_);
    cache_.add(plan);
  } catch (...) {
    error = share(current_error());
  }
  request.handler(plan, error);
}

}  // namespace plait
