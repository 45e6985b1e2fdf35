@0xaffc4842238935ec;

$import "/capnp/c++.capnp".namespace("plait::schema");
using import "bus.capnp".Failure;
using import "topology_matcher.capnp".Whereabouts;
using import "transport_manager.capnp".Contact;
using import "transport_manager.capnp".Signature;

# What ranks say to each other, apart from frames.

struct Card {
  # What a rank tells all others when a communicator is created.

  protocol @0 :UInt32;
  size @1 :Int32;
  settings @2 :Text;  # Those that must agree.
  contact @3 :Contact;
  whereabouts @4 :Whereabouts;
}

struct Roster {
  union {
    cards @0 :List(Data);  # Each a Card.
    failure @1 :Failure;
  }
}

struct StorePacket {
  # To and from the built-in store.

  union {
    hello :group {
      rank @0 :Int32;
      size @1 :Int32;
    }
    set :group {
      key @2 :Text;
      value @3 :Data;
    }
    get @4 :Text;  # Answered with `value` once the key is set.
    giveUp @5 :Void;  # Has an unanswered `get` answered with `absent`.
    value @6 :Data;
    absent @7 :Void;
    failure @8 :Failure;  # Ends the start-up. The server passes a client's on to all.
    goodbye @9 :Void;
    welcome @10 :Void;  # The answer to `hello`.
  }
}

struct Handshake {
  # A connection to an endpoint begins with `hello`. A control channel is open after `welcome`; a
  # link after `welcome` and `ready`.

  union {
    hello :group {
      key @0 :Data;
      rank @1 :Int32;
      control @2 :Bool;
      lane @3 :UInt8;
      kind @4 :UInt8;  # plait::LinkKind
      offer @5 :Data;
    }
    welcome @6 :Data;  # The other side's offer.
    crossed @7 :Void;  # Both sides dialled, and the lower rank's call counts.
    ready @8 :Void;
  }
}

struct Notice {
  # On the control channel.

  rank @0 :Int32;  # Whom it is from, or about.

  union {
    left @1 :Void;
    failed @2 :Failure;
    stalled @3 :Signature;
  }
}
