// Each of Plait's links passes the kit's suite.

#include "apps/kit/check_tests.hpp"
#include "apps/kit/conformance/link_suite.hpp"
#include "components/transport_manager/link_drivers.hpp"
#include "components/transport_manager/links/drivers.hpp"
#include "components/transport_manager/retry/session.hpp"
#include "platform/net/tls/record_socket.hpp"
#include "platform/os/variables.hpp"

namespace plait::kit {
namespace {

/// Another driver's links, with their shapes and sockets changed.
class LayeredDriver : public LinkDriver {
 public:
  explicit LayeredDriver(std::unique_ptr<LinkDriver> plain) : plain_(std::move(plain)) {}

  std::unique_ptr<LinkEnd> begin(const LinkShape& shape) override {
    return std::make_unique<End>(*this, plain_->begin(shape));
  }

 private:
  class End final : public LinkEnd {
   public:
    End(LayeredDriver& driver, std::unique_ptr<LinkEnd> plain)
        : driver_(driver), plain_(std::move(plain)) {}

    Offer offer() override { return plain_->offer(); }
    void take(std::string_view offer, std::vector<Descriptor> descriptors) override {
      plain_->take(offer, std::move(descriptors));
    }
    std::unique_ptr<Link> finish(std::unique_ptr<Socket> socket) override {
      return plain_->finish(driver_.carry(std::move(socket)));
    }

   private:
    LayeredDriver& driver_;
    std::unique_ptr<LinkEnd> plain_;
  };

  virtual std::unique_ptr<Socket> carry(std::unique_ptr<Socket> socket) = 0;

  std::unique_ptr<LinkDriver> plain_;
};

/// TCP's links, each over a session.
class RetryingDriver final : public LayeredDriver {
 public:
  explicit RetryingDriver(const LinkServices& services)
      : LayeredDriver(tcp_driver(services)), scheduler_(services.scheduler) {}
  ~RetryingDriver() override {
    for (const auto& session : sessions_) session->end("the test is over");
  }

 private:
  std::unique_ptr<Socket> carry(std::unique_ptr<Socket> socket) override {
    const auto session = std::make_shared<Session>(scheduler_, [] {});
    sessions_.push_back(session);
    session->carry_on(std::move(socket));
    return session->make_socket();
  }

  Scheduler& scheduler_;
  std::vector<std::shared_ptr<Session>> sessions_;
};

/// Links as they are between hosts.
class EncryptingDriver final : public LayeredDriver {
 public:
  using LayeredDriver::LayeredDriver;

  std::unique_ptr<LinkEnd> begin(const LinkShape& shape) override {
    return LayeredDriver::begin({shape.frame_bytes, shape.frames, true});
  }

 private:
  std::unique_ptr<Socket> carry(std::unique_ptr<Socket> socket) override {
    return tls::make_record_socket(std::move(socket), {});
  }
};

bool add_link_tests() {
  for (const LinkType& link : builtin_links()) {
    // That needs a device, which the guest of tests/rdma has.
    if (link.like == LinkKind::verbs && !variable("PLAIT_TEST_RDMA")) continue;
    add_tests(link_suite(link));
    const auto encrypting = [link](const LinkServices& services) {
      return std::make_unique<EncryptingDriver>(link.make_driver(services));
    };
    if (is_network(link.like))
      add_tests(link_suite({link.name + "_encrypted", link.like, encrypting}));
  }
  const auto retrying = [](const LinkServices& services) {
    return std::make_unique<RetryingDriver>(services);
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
