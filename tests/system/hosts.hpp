#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace plait {

/// Two hosts, made of network namespaces that a cable joins, and that reach nothing else.
class TwoHosts {
 public:
  /// Empty if this process may make namespaces, and else why not.
  static std::string why_impossible();

  TwoHosts();
  TwoHosts(const TwoHosts&) = delete;
  TwoHosts& operator=(const TwoHosts&) = delete;
  ~TwoHosts();

  static std::string address(int host) { return "10.77.0." + std::to_string(host + 1); }
  static std::string address6(int host) { return "fd77::" + std::to_string(host + 1); }

  /// The command, made to run on that host.
  [[nodiscard]] std::vector<std::string> on(int host,
                                            const std::vector<std::string>& command) const;
  /// Runs it there, and returns what it printed. Throws if it fails.
  std::string run(int host, const std::vector<std::string>& command) const;

  /// Moves this process, which must have no other thread, to that host.
  void enter(int host) const;

  /// Over the cable, in both directions together.
  [[nodiscard]] std::uint64_t bytes_carried() const;

 private:
  [[nodiscard]] std::string name(int host) const { return prefix_ + std::to_string(host); }

  std::string prefix_;
};

}  // namespace plait
