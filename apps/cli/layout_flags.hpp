#pragma once

// The flags --topology and --rank-table.

#include <string>
#include <vector>

#include "interfaces/collective/topology.hpp"
#include "interfaces/host/descriptor.hpp"

namespace plait {

class CommandActors;

/// Takes the flags' values, each empty if it was not given. With neither, the layout is one server
/// of two ranks. Reads the table once, so it may be a pipe.
std::vector<Topology::SuperPod> read_layout(CommandActors& host, const std::string& topology_flag,
                                            const std::string& rank_table_flag);

/// A rank table of a layout, with no addresses. This process and those that it starts can read it
/// at `path()` any number of times, which they could not do with a user's pipe.
class InheritedRankTable {
 public:
  explicit InheritedRankTable(const std::vector<Topology::SuperPod>& layout);

  [[nodiscard]] std::string path() const;

 private:
  Descriptor file_;
};

}  // namespace plait
