// Meshes that treat a server's sockets as a level, so that a block crosses to a socket only once.
//
// Each block has an *agent* in every socket: its own member there, and elsewhere one that stands in
// for it. Only agents talk across sockets. The three forms differ in how they reduce:
//
// - `socket_mesh` reduces within each socket, and then the sockets' results.
// - `socket_chain` hands one running value from socket to socket, which can keep the bits of rank
//   order. But the sockets take turns.
// - `socket_spread` reduces as a plain mesh does, and saves only on the results' way back.

#include <optional>

#include "components/collective_planner/algorithms/algorithms.hpp"

namespace plait {
namespace {

/// The moves of the whole group, of which it writes its member's part on the stage.
class Sockets {
 public:
  explicit Sockets(Stage& stage) : stage_(stage), places_(stage.size()) {
    for (int member = 0; member < stage.size(); ++member) {
      if (stage.socket_of(member) >= count()) members_.resize(stage.socket_of(member) + 1);
      members_[stage.socket_of(member)].push_back(member);
    }
    std::size_t place = 0;
    for (const std::vector<int>& members : members_) {
      for (const int member : members) places_[member] = place++;
    }
  }

  [[nodiscard]] int count() const { return static_cast<int>(members_.size()); }

  /// With no socket, it is the block's own member.
  [[nodiscard]] int agent(int block, std::optional<int> socket) const {
    if (!socket || socket == stage_.socket_of(block)) return block;
    return members_[*socket][places_[block] % members_[*socket].size()];
  }

  /// One step, with `move(block)` for every block.
  template <class Move>
  void step(Move move) const {
    for (int block = 0; block < stage_.size(); ++block) move(block);
    stage_.next_step();
  }

  void copy(int block, int from, int to) const {
    if (from == to) return;
    if (stage_.me() == from) stage_.send(to, block);
    if (stage_.me() == to) stage_.receive(from, block);
  }

  void add(int block, int from, int to) const {
    if (from == to) return;
    if (stage_.me() == from) stage_.contribute(to, block);
    if (stage_.me() == to) stage_.accumulate(from, block);
  }

  /// From each block's agent in the socket `home` to the other agents, and from all to their
  /// sockets.
  void spread(std::optional<int> home) const {
    between_agents([&](int block, int other) { copy(block, agent(block, home), other); });
    step([&](int block) {
      within(own(), block, [&](int hub, int member) { copy(block, hub, member); });
    });
  }

  /// The reverse of `spread`.
  void collect(std::optional<int> home) const {
    step([&](int block) { add_within(own(), block); });
    between_agents([&](int block, int other) { add(block, other, agent(block, home)); });
  }

  /// Afterwards the agents in the last socket have the reductions.
  void chain() const {
    for (int socket = 0; socket < count(); ++socket) {
      step([&](int block) {
        if (socket > 0) add(block, agent(block, socket - 1), agent(block, socket));
        add_within(socket, block);
      });
    }
  }

 private:
  [[nodiscard]] int own() const { return stage_.socket_of(stage_.me()); }

  /// One step, with `move(block, agent)` for every agent.
  template <class Move>
  void between_agents(Move move) const {
    if (count() == 1) return;
    step([&](int block) {
      for (int socket = 0; socket < count(); ++socket) move(block, agent(block, socket));
    });
  }

  /// Calls `move(agent, member)` for the socket's members, as far as that concerns this one.
  template <class Move>
  void within(int socket, int block, Move move) const {
    if (socket != own()) return;
    const int hub = agent(block, socket);
    if (stage_.me() != hub) return move(hub, stage_.me());
    for (const int member : members_[socket]) move(hub, member);
  }

  void add_within(int socket, int block) const {
    within(socket, block, [&](int hub, int member) { add(block, member, hub); });
  }

  Stage& stage_;
  std::vector<std::vector<int>> members_;  // By socket.
  std::vector<std::size_t> places_;        // Of each member, counted socket by socket.
};

class SocketMesh : public Algorithm {
 public:
  [[nodiscard]] std::string_view name() const override { return "socket_mesh"; }
  [[nodiscard]] bool follows_sockets() const override { return true; }

  void reduce_scatter(Stage& stage) const override { Sockets(stage).collect(std::nullopt); }
  void all_gather(Stage& stage) const override { Sockets(stage).spread(std::nullopt); }

  void reduce(Stage& stage) const override {
    const Sockets sockets(stage);
    const int home = stage.socket_of(stage.root());
    sockets.collect(home);
    sockets.step([&](int block) { sockets.copy(block, sockets.agent(block, home), stage.root()); });
  }

  void broadcast(Stage& stage) const override {
    const Sockets sockets(stage);
    const int home = stage.socket_of(stage.root());
    sockets.step([&](int block) { sockets.copy(block, stage.root(), sockets.agent(block, home)); });
    sockets.spread(home);
  }
};

class SocketChain final : public SocketMesh {
 public:
  [[nodiscard]] std::string_view name() const override { return "socket_chain"; }
  [[nodiscard]] bool serves(Collective collective) const override { return reduces(collective); }
  [[nodiscard]] bool chains_sockets() const override { return true; }

  void reduce_scatter(Stage& stage) const override { reduce_to(stage, std::nullopt); }
  void reduce(Stage& stage) const override { reduce_to(stage, stage.root()); }

  void all_reduce(Stage& stage) const override {
    const Sockets sockets(stage);
    sockets.chain();
    sockets.spread(sockets.count() - 1);
  }

 private:
  /// With no root, each block goes to its own member.
  static void reduce_to(Stage& stage, std::optional<int> root) {
    const Sockets sockets(stage);
    sockets.chain();
    sockets.step([&](int block) {
      sockets.copy(block, sockets.agent(block, sockets.count() - 1), root.value_or(block));
    });
  }
};

class SocketSpread final : public SocketMesh {
 public:
  [[nodiscard]] std::string_view name() const override { return "socket_spread"; }
  [[nodiscard]] bool serves(Collective collective) const override {
    return collective == Collective::all_reduce;
  }
  [[nodiscard]] bool keeps_rank_order() const override { return true; }

  void reduce_scatter(Stage& stage) const override { mesh_->reduce_scatter(stage); }

 private:
  std::unique_ptr<Algorithm> mesh_ = make_mesh_two_shot();
};

}  // namespace

std::unique_ptr<Algorithm> make_socket_mesh() { return std::make_unique<SocketMesh>(); }
std::unique_ptr<Algorithm> make_socket_chain() { return std::make_unique<SocketChain>(); }
std::unique_ptr<Algorithm> make_socket_spread() { return std::make_unique<SocketSpread>(); }

}  // namespace plait
