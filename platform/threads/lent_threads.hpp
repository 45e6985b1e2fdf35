#pragma once

#include <functional>
#include <memory>

namespace plait {

/// Work on threads that the host lends. The host may begin it late, or never.
class LentThreads {
 public:
  using Lender = std::function<void(std::function<void()>)>;

  /// Each thread that begins calls `work` with the next number from 0.
  explicit LentThreads(std::function<void(int)> work);

  /// Asks for one more. Throws if the lender runs it on the spot, which would never end.
  void borrow(const Lender& lender);
  /// Waits for those that have begun. Any that begin later return at once.
  void close();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace plait
