#include "components/transport_manager/retry/session.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

/// The most that a side may have sent beyond what the other side's user has read.
constexpr std::size_t window_bytes = std::size_t{1} << 20U;
constexpr std::size_t most_record_bytes = std::size_t{64} << 10U;
constexpr int most_records_in_a_row = 16;

void fire(ReadyHandler& handler) {
  if (handler) std::exchange(handler, nullptr)();
}

}  // namespace

/// Each one is also a receipt for the other direction.
struct Session::Record {
  std::uint64_t offset;
  std::uint64_t received;
  std::uint64_t consumed;
  std::uint32_t bytes;
  std::uint32_t is_last;
};

class Session::UsersEnd final : public Socket {
 public:
  explicit UsersEnd(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  ~UsersEnd() override {
    const std::scoped_lock lock(session_->mutex_);
    session_->finished_ = session_->abandoned_ = true;
    session_->on_readable_ = session_->on_writable_ = nullptr;
    session_->wake();
  }

  std::size_t read(std::span<std::byte> into, std::vector<Descriptor>* /*descriptors*/) override {
    Session& session = *session_;
    const std::scoped_lock lock(session.mutex_);
    if (session.inbox_.empty()) session.pump_for_user();
    if (session.is_drained())
      ended_ = session.peer_finished_ ? "the connection was closed" : session.cause_;
    const std::size_t bytes = std::min(into.size(), session.inbox_.size());
    std::ranges::copy(session.inbox_.bytes().first(bytes), into.begin());
    session.inbox_.drop(bytes);
    if (session.received_ - session.inbox_.size() - session.told_consumed_ >= window_bytes / 4)
      session.pump_for_user();
    return bytes;
  }

  std::size_t write(std::span<const Bytes> pieces, std::span<const int> /*descriptors*/) override {
    Session& session = *session_;
    const std::scoped_lock lock(session.mutex_);
    const std::uint64_t before = session.written_;
    for (const Bytes piece : pieces) {
      const std::size_t bytes = std::min(piece.size(), session.room());
      session.unconfirmed_.append(piece.first(bytes));
      session.written_ += bytes;
    }
    session.pump_for_user();
    return session.written_ - before;
  }

  [[nodiscard]] const std::string& ended() const override { return ended_; }

  [[nodiscard]] bool broken() const override {
    const std::scoped_lock lock(session_->mutex_);
    return session_->finished_ || !session_->cause_.empty() ||
           (session_->peer_finished_ && session_->room() == 0);
  }

  void shut_down() override {
    const std::scoped_lock lock(session_->mutex_);
    session_->finished_ = true;
    session_->wake();
  }

  [[nodiscard]] std::size_t unconfirmed_bytes() const override {
    const std::scoped_lock lock(session_->mutex_);
    return session_->written_ + (session_->finished_ ? 1 : 0) - session_->confirmed_;
  }

  void when_readable(ReadyHandler handler) override {
    wait(session_->on_readable_, std::move(handler));
  }
  void when_writable(ReadyHandler handler) override {
    wait(session_->on_writable_, std::move(handler));
  }

 private:
  void wait(ReadyHandler& slot, ReadyHandler handler) {
    const std::scoped_lock lock(session_->mutex_);
    slot = std::move(handler);
    session_->tell_user();
  }

  std::shared_ptr<Session> session_;
  std::string ended_;
};

std::unique_ptr<Socket> Session::make_socket() {
  return std::make_unique<UsersEnd>(std::static_pointer_cast<Session>(shared_from_this()));
}

void Session::carry_on(std::unique_ptr<Socket> carrier) {
  const std::scoped_lock lock(mutex_);
  carrier_ = std::move(carrier);
  wire_out_.drop(wire_out_.size());
  wire_in_.drop(wire_in_.size());
  transmitted_ = confirmed_;
  owes_receipt_ = true;
  wake();
}

void Session::end(const std::string& cause) {
  const std::scoped_lock lock(mutex_);
  if (cause_.empty()) cause_ = cause;
  carrier_.reset();
  tell_user();
}

bool Session::has_carrier() const {
  const std::scoped_lock lock(mutex_);
  return carrier_ != nullptr;
}

bool Session::is_over() const {
  const std::scoped_lock lock(mutex_);
  return nothing_is_left();
}

bool Session::nothing_is_left() const {
  return !cause_.empty() || (abandoned_ && confirmed_ > written_);
}

std::size_t Session::room() const {
  return finished_ || !cause_.empty() ? 0 : window_bytes - (written_ - consumed_by_peer_);
}

Progress Session::step() noexcept {
  const std::scoped_lock lock(mutex_);
  try {
    if (pump()) return Progress::advanced;
    if (carrier_) {
      const auto wake_again = [weak = weak_from_this()] {
        if (const auto self = weak.lock()) self->wake();
      };
      carrier_->when_readable(wake_again);
      if (!wire_out_.empty()) carrier_->when_writable(wake_again);
    }
  } catch (...) {
    cause_ = current_error().what();
    carrier_.reset();
    on_change_();
    tell_user();
  }
  return Progress::done;
}

/// Returns whether it stopped with more to do.
bool Session::pump() {
  bool moving = carrier_ != nullptr;
  for (int i = 0; moving && i < most_records_in_a_row; ++i) {
    moving = take_records();
    if (abandoned_) inbox_.drop(inbox_.size());
    if (wire_out_.empty()) put_record();
    if (wire_out_.empty()) continue;
    const std::array pieces{wire_out_.bytes()};
    wire_out_.drop(carrier_->write(pieces, {}));
    moving = moving || wire_out_.empty();
  }
  if (carrier_ && !carrier_->ended().empty()) {
    carrier_.reset();
    on_change_();
  }
  if (nothing_is_left() && !std::exchange(told_over_, true)) on_change_();
  tell_user();
  return carrier_ && moving;
}

/// What the user's own call leaves undone is the job's.
void Session::pump_for_user() {
  if (pump() || (carrier_ && !wire_out_.empty())) wake();
}

bool Session::take_records() {
  const std::size_t read = carrier_->read(wire_in_.room(most_record_bytes), nullptr);
  wire_in_.grow(read);
  for (Record record{}; wire_in_.size() >= sizeof record;) {
    std::memcpy(&record, wire_in_.bytes().data(), sizeof record);
    if (record.bytes > most_record_bytes)
      throw Error(ErrorKind::internal, "a peer sent a record that is too long");
    if (wire_in_.size() < sizeof record + record.bytes) break;
    take(record, wire_in_.bytes().subspan(sizeof record, record.bytes));
    wire_in_.drop(sizeof record + record.bytes);
  }
  return read > 0;
}

void Session::take(const Record& record, std::span<const std::byte> bytes) {
  const std::size_t known = record.offset > received_
                                ? 0
                                : std::min<std::uint64_t>(received_ - record.offset, bytes.size());
  bytes = bytes.subspan(known);
  if (record.offset > received_ + (peer_finished_ ? 1 : 0) || (peer_finished_ && !bytes.empty()) ||
      inbox_.size() + bytes.size() > window_bytes ||
      record.received > written_ + (finished_ ? 1 : 0) ||
      record.consumed > std::min(record.received, written_)) {
    throw Error(ErrorKind::internal, "a peer sent a record that does not fit its stream");
  }
  inbox_.append(bytes);
  received_ += bytes.size();
  if (record.is_last != 0) owes_receipt_ = peer_finished_ = true;
  if (record.received > confirmed_) {
    unconfirmed_.drop(std::min(record.received, written_) - confirmed_);
    confirmed_ = record.received;
    transmitted_ = std::max(transmitted_, confirmed_);
  }
  consumed_by_peer_ = std::max(consumed_by_peer_, record.consumed);
}

void Session::put_record() {
  const std::uint64_t consumed = received_ - inbox_.size();
  const bool has_news = transmitted_ < written_ + (finished_ ? 1 : 0);
  if (!has_news && !owes_receipt_ && received_ - told_received_ < window_bytes / 4 &&
      consumed - told_consumed_ < window_bytes / 4)
    return;
  const std::size_t bytes =
      has_news ? std::min<std::uint64_t>(written_ - transmitted_, most_record_bytes) : 0;
  const bool is_last = has_news && finished_ && transmitted_ + bytes == written_;
  const Record record{transmitted_, received_ + (peer_finished_ ? 1 : 0), consumed,
                      static_cast<std::uint32_t>(bytes), is_last ? 1U : 0U};
  wire_out_.append(std::as_bytes(std::span(&record, 1)));
  if (bytes > 0) wire_out_.append(unconfirmed_.bytes().subspan(transmitted_ - confirmed_, bytes));
  transmitted_ += bytes + record.is_last;
  told_received_ = received_;
  told_consumed_ = consumed;
  owes_receipt_ = false;
}

void Session::tell_user() {
  if (!inbox_.empty() || is_drained()) fire(on_readable_);
  if (room() > 0 || peer_finished_ || !cause_.empty()) fire(on_writable_);
}

}  // namespace plait
