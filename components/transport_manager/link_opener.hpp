#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "components/transport_manager/budget.hpp"
#include "components/transport_manager/caller.hpp"
#include "components/transport_manager/directory.hpp"
#include "components/transport_manager/link_drivers.hpp"
#include "interfaces/collective/group.hpp"

namespace plait {

/// Opens one group's links, whichever side wants one first.
///
///     caller                      called
///       hello + offer   ------>   takes the offer
///       takes the offer <------   welcome + offer
///       ready           ------>
///
/// If both sides call at once, the lower rank answers `crossed`, and its own call counts.
class LinkOpener {
 public:
  struct Handlers {
    std::function<void(Lane, int peer)> on_open;
    Connection::EndHandler on_error;
  };

  /// Its calls give `purpose` in their `hello`. The budget may change until a link is wanted.
  LinkOpener(LinkDrivers& drivers, Group& group, const Directory& directory, const Budget& budget,
             Handlers handlers,
             schema::Handshake::Purpose purpose = schema::Handshake::Purpose::LINK);

  /// Makes sure that the RDMA links that the group may come to open, or this many of them, can pin
  /// their memory. Throws if not.
  void reserve_pinning(std::size_t most_links);
  void release_pinning() { reserves_.clear(); }

  /// Does nothing if the link is open or on its way.
  void open(Lane lane, int peer);
  void answer(Caller caller);

 private:
  using Key = std::pair<Lane, int>;
  struct Attempt {
    std::shared_ptr<Connection> connection;
    std::unique_ptr<LinkEnd> end;
    bool ours;
  };

  [[nodiscard]] LinkShape shape_of(Key key) const;
  void dial_more();
  void dial(Key key);
  Attempt& begin(Key key, std::shared_ptr<Connection> connection, bool ours);
  void listen(Key key);
  void hear(Key key, schema::Handshake::Reader packet, std::vector<Descriptor>& descriptors);
  void give_up(Key key, const Error& cause);

  LinkDrivers& drivers_;
  Group& group_;
  const Directory& directory_;
  const Budget& budget_;
  schema::Handshake::Purpose purpose_;
  Handlers handlers_;
  std::set<Key> wanted_;
  std::deque<Key> undialled_;
  std::map<Key, Attempt> attempts_;
  std::map<Key, std::shared_ptr<const void>> reserves_;
};

}  // namespace plait
