#include "tests/system/hosts.hpp"

#include <fcntl.h>
#include <sched.h>

#include <random>
#include <stdexcept>

#include "interfaces/host/descriptor.hpp"
#include "tests/support/process.hpp"

namespace plait {
namespace {

std::string must(const std::vector<std::string>& command) {
  const ProcessResult result = Process(command).finish();
  if (result.exit_code != 0) throw std::runtime_error(command[0] + " failed: " + result.errors);
  return result.output;
}

}  // namespace

std::string TwoHosts::why_impossible() {
  const ProcessResult result = Process({"unshare", "--net", "ip", "link"}).finish();
  return result.exit_code == 0
             ? ""
             : "making network namespaces takes root and iproute2: " + result.errors;
}

TwoHosts::TwoHosts() : prefix_("plait-test-" + std::to_string(std::random_device()()) + "-") {
  for (const int host : {0, 1}) must({"ip", "netns", "add", name(host)});
  must({"ip", "link", "add", "cable", "netns", name(0), "type", "veth", "peer", "cable", "netns",
        name(1)});
  for (const int host : {0, 1}) {
    run(host, {"ip", "address", "add", address(host) + "/24", "dev", "cable"});
    run(host, {"ip", "address", "add", address6(host) + "/64", "dev", "cable", "nodad"});
    for (const char* device : {"lo", "cable"}) run(host, {"ip", "link", "set", device, "up"});
  }
}

TwoHosts::~TwoHosts() {
  for (const int host : {0, 1}) Process({"ip", "netns", "delete", name(host)}).finish();
}

std::vector<std::string> TwoHosts::on(int host, const std::vector<std::string>& command) const {
  std::vector<std::string> inside{"ip", "netns", "exec", name(host)};
  inside.insert(inside.end(), command.begin(), command.end());
  return inside;
}

std::string TwoHosts::run(int host, const std::vector<std::string>& command) const {
  return must(on(host, command));
}

void TwoHosts::enter(int host) const {
  const Descriptor space(::open(("/run/netns/" + name(host)).c_str(), O_RDONLY | O_CLOEXEC));
  if (::setns(space.get(), CLONE_NEWNET) != 0) throw std::runtime_error("cannot enter a host");
}

std::uint64_t TwoHosts::bytes_carried() const {
  const std::vector<std::string> read{"cat", "/sys/class/net/cable/statistics/tx_bytes"};
  return std::stoull(run(0, read)) + std::stoull(run(1, read));
}

}  // namespace plait
