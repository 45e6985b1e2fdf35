// Each of Plait's links passes the kit's suite.

#include "apps/kit/check_tests.hpp"
#include "apps/kit/conformance/link_suite.hpp"
#include "components/transport_manager/link_drivers.hpp"
#include "components/transport_manager/links/drivers.hpp"
#include "components/transport_manager/retry/session.hpp"
#include "platform/variables.hpp"

namespace plait::kit {
namespace {

/// TCP's links, each over a session.
class RetryingDriver final : public LinkDriver {
 public:
  explicit RetryingDriver(Device& device) : device_(device) {}
  ~RetryingDriver() override {
    for (const auto& session : sessions_) session->end("the test is over");
  }

  std::unique_ptr<LinkEnd> begin(const LinkShape& shape) override {
    return std::make_unique<End>(*this, shape);
  }

 private:
  class End final : public LinkEnd {
   public:
    End(RetryingDriver& driver, const LinkShape& shape)
        : driver_(driver), plain_(driver.tcp_->begin(shape)) {}

    Offer offer() override { return plain_->offer(); }
    void take(std::string_view offer, std::vector<Descriptor> descriptors) override {
      plain_->take(offer, std::move(descriptors));
    }
    std::unique_ptr<Link> finish(std::unique_ptr<Socket> socket) override {
      return plain_->finish(driver_.carry(std::move(socket)));
    }

   private:
    RetryingDriver& driver_;
    std::unique_ptr<LinkEnd> plain_;
  };

  std::unique_ptr<Socket> carry(std::unique_ptr<Socket> socket) {
    const auto session = std::make_shared<Session>(device_.scheduler(), [] {});
    sessions_.push_back(session);
    session->carry_on(std::move(socket));
    return session->make_socket();
  }

  Device& device_;
  std::unique_ptr<LinkDriver> tcp_ = tcp_driver(device_);
  std::vector<std::shared_ptr<Session>> sessions_;
};

bool add_link_tests() {
  for (const LinkType& link : builtin_links()) {
    // That needs a device, which the guest of tests/rdma has.
    if (link.like != LinkKind::verbs || variable("PLAIT_TEST_RDMA")) add_tests(link_suite(link));
  }
  const auto retrying = [](Device& device, Network& /*network*/) {
    return std::make_unique<RetryingDriver>(device);
  };
  Checks checks = link_suite({"tcp_with_retry", LinkKind::tcp, retrying});
  // Here the session begins only after the handshake.
  std::erase_if(checks,
                [](const Check& check) { return check.name.starts_with("AnEndThatIsDropped"); });
  return add_tests(checks);
}

const bool are_added = add_link_tests();

}  // namespace
}  // namespace plait::kit
