#include "bus/recording/recorder.hpp"

#include <capnp/serialize.h>

#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "bus/recording/marks.hpp"
#include "bus/recording/recording_file.hpp"
#include "interfaces/collective/group.hpp"
#include "interfaces/host/current_error.hpp"
#include "interfaces/schemas/recording.capnp.h"
#include "platform/formats/graph_file.hpp"
#include "platform/os/file.hpp"

namespace plait {
namespace {

class Recorder {
 public:
  Recorder(const std::string& path, const Handles& handles, const Log& log)
      : handles_(handles), log_(log), path_(path) {
    naming_file("record to", path, [&] { file_.emplace(path); });
  }

  void note(const SentMessage& sent) noexcept {
    const std::scoped_lock lock(mutex_);
    if (!file_) return;
    try {
      naming_file("record to", path_, [&] { add(sent); });
    } catch (...) {
      file_.reset();
      log_.warn(current_error().what());
    }
  }

 private:
  void add(const SentMessage& sent) {
    std::vector<Handle> named;
    const Payload content =
        rewritten(sent.payload, [&](Handle handle) { return named.emplace_back(handle); });
    capnp::MallocMessageBuilder message;
    auto entry = message.initRoot<file::Entry>();
    entry.setKind(static_cast<std::uint8_t>(sent.kind));
    entry.setNumber(sent.number);
    entry.setTimeNs(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start_).count());
    entry.setFrom(std::string(sent.from));
    entry.setTo(std::string(sent.to));
    entry.setType(content.type_id());
    entry.setContent(content.root());

    std::vector<capnp::Schema> types;
    find_new_types(content.type().asStruct(), types);
    auto nodes = entry.initNewTypes(types.size());
    for (unsigned i = 0; i < types.size(); ++i) nodes.setWithCaveats(i, types[i].getProto());
    add_objects(named, entry);

    const kj::Array<capnp::word> words = capnp::messageToFlatArray(message);
    file_->add(std::as_bytes(std::span(words.asBytes().begin(), words.asBytes().size())));
  }

  void find_new_types(capnp::Type type, std::vector<capnp::Schema>& found) {
    if (type.isList()) return find_new_types(type.asList().getElementType(), found);
    if (!type.isStruct() && !type.isEnum()) return;
    const capnp::Schema schema = type.isEnum() ? capnp::Schema(type.asEnum()) : type.asStruct();
    if (!known_types_.insert(schema.getProto().getId()).second) return;
    found.push_back(schema);
    if (type.isEnum()) return;
    for (const auto field : type.asStruct().getFields()) find_new_types(field.getType(), found);
  }

  void add_objects(const std::vector<Handle>& named, file::Entry::Builder entry) const {
    std::vector<std::tuple<Handle, std::shared_ptr<ir::Graph>, std::shared_ptr<Group>>> found;
    for (const Handle handle : named) {
      auto graph = handles_.find<ir::Graph>(handle);
      auto group = handles_.find<Group>(handle);
      if (graph || group) found.emplace_back(handle, std::move(graph), std::move(group));
    }
    auto objects = entry.initObjects(found.size());
    for (unsigned i = 0; const auto& [handle, graph, group] : found) {
      auto object = objects[i++];
      object.setHandle(handle);
      if (graph) {
        const std::string bytes = format_graph(*graph, GraphFormat::binary);
        object.setGraph(kj::arrayPtr(bytes.data(), bytes.size()).asBytes());
      } else {
        auto facts = object.initGroup();
        facts.setName(group->name());
        facts.setRank(group->rank());
        facts.setSize(group->size());
      }
    }
  }

  const Handles& handles_;
  const Log& log_;
  std::string path_;
  TimePoint start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  std::optional<RecordingFile> file_;
  std::set<std::uint64_t> known_types_;
};

}  // namespace

Tap make_recorder(const std::string& path, const Handles& handles, const Log& log) {
  return [recorder = std::make_shared<Recorder>(path, handles, log)](const SentMessage& sent) {
    recorder->note(sent);
  };
}

}  // namespace plait
