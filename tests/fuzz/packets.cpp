#include "tests/fuzz/packets.hpp"

#include "interfaces/collective/encoding.hpp"
#include "interfaces/schemas/peers.capnp.h"
#include "platform/net/packet.hpp"

namespace plait::fuzz {
namespace {

using schema::Handshake;
using schema::Notice;
using schema::StorePacket;

int draw_int(Script& script) { return static_cast<int>(script.number()); }

void draw(Script& script, schema::Failure::Builder failure) {
  failure.setKind(script.below(256));
  failure.setText(std::string(script.text()));
}

void draw(Script& script, schema::Signature::Builder signature) {
  signature.setCount(script.number());
  signature.setNumber(script.number());
  signature.setForm(script.number());
}

void draw(Script& script, Handshake::Builder packet) {
  const unsigned kind = script.below(6);
  if (kind == 0) {
    auto hello = packet.initHello();
    hello.setRank(draw_int(script));
    hello.setPurpose(static_cast<Handshake::Purpose>(script.below(8)));
    hello.setLane(script.below(3));
    hello.setOffer(data_of(script.text()));
  }
  if (kind == 1) packet.setWelcome(data_of(script.text()));
  if (kind == 2) packet.setCrossed();
  if (kind == 3) packet.setReady();
  if (kind == 4) packet.setRefused();
  if (kind == 5) {
    auto members = packet.initDecision().initMembers(script.below(8));
    for (unsigned rank = 0; rank < members.size(); ++rank) members.set(rank, script.below(2) == 1);
  }
}

void draw(Script& script, Notice::Builder notice) {
  const unsigned kind = script.below(8);
  notice.setRank(draw_int(script));
  if (kind == 1) draw(script, notice.initFailed());
  if (kind == 2) draw(script, notice.initStalled());
  if (kind == 3) notice.setHeartbeat();
  if (kind == 4) notice.setRollCall(script.number());
  if (kind == 5) notice.setLate();
  if (kind == 6) notice.setSilent();
  if (kind == 7) notice.setRegrouped();
  if (script.below(2) == 1) draw(script, notice.initLastCall());
}

void draw(Script& script, StorePacket::Builder packet) {
  const unsigned kind = script.below(7);
  if (kind == 0) {
    packet.initHello().setRank(draw_int(script));
    packet.getHello().setSize(draw_int(script));
  }
  if (kind == 1) {
    packet.initSet().setKey(std::string(script.text()));
    packet.getSet().setValue(data_of(script.text()));
  }
  if (kind == 2) packet.setGet(std::string(script.text()));
  if (kind == 3) packet.setGiveUp();
  if (kind == 4) draw(script, packet.initFailure());
  if (kind == 5) packet.setGoodbye();
  if (kind == 6) packet.setWelcome();
}

}  // namespace

std::string draw_packet(Script& script) {
  const auto fill = [&](auto packet) { draw(script, packet); };
  const unsigned kind = script.below(3);
  std::string bytes = kind == 0   ? serialize<Handshake>(fill)
                      : kind == 1 ? serialize<Notice>(fill)
                                  : serialize<StorePacket>(fill);
  for (unsigned changes = script.below(4); changes > 0; --changes) {
    const std::size_t at = script.below(256) % bytes.size();
    bytes[at] = static_cast<char>(script.below(256));
  }
  const auto length = static_cast<std::uint32_t>(bytes.size());
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + bytes;
}

}  // namespace plait::fuzz
