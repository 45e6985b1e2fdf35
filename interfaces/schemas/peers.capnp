@0xaffc4842238935ec;

$import "/capnp/c++.capnp".namespace("plait::schema");
using import "bus.capnp".Failure;
using import "topology_matcher.capnp".Whereabouts;
using import "transport_manager.capnp".Signature;

# What ranks say to each other, apart from frames.

struct Card {
  # What a rank first tells all others when a communicator is created. Then they swap contacts.

  protocol @0 :UInt32;
  size @1 :Int32;
  settings @2 :Text;  # Those that must agree.
  whereabouts @3 :Whereabouts;
  address @4 :Text;  # At which other machines can probably reach it.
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
  # A connection to an endpoint begins with `hello`. A link is open after `welcome` and `ready`,
  # and anything else after `welcome`.

  enum Purpose {
    link @0;
    control @1;
    probe @2;  # Only to see whether the rank lives.
    report @3;  # A survivor, to the one that it takes for the leader. That says `ready` once it is
    # regrouping too, and then gives its `decision`.
    session @4;  # These three name a session in their offer; see plait::Sessions.
    resume @5;
    nudge @6;
    trial @7;  # A link that is opened only to see whether RDMA works.
  }

  union {
    hello :group {
      rank @0 :Int32;
      purpose @1 :Purpose;
      lane @2 :UInt8;
      offer @3 :Data;
    }
    welcome @4 :Data;  # The other side's offer.
    crossed @5 :Void;  # Both sides dialled, and the lower rank's call counts.
    ready @6 :Void;
    refused @7 :Void;
    decision :group {
      members @8 :List(Bool);
      storeAddress @9 :Text;  # Empty if the members are too few to go on.
      absent @10 :List(Bool);  # The others that are not known to be dead.
    }
    goneOn @11 :Void;  # To a probe or a report: the survivors have a new communicator.
  }
}

struct Notice {
  # On the control channel.

  rank @0 :Int32;  # Whom it is from, or about.

  union {
    left @1 :Void;
    failed @2 :Failure;
    stalled @3 :Signature;
    heartbeat @4 :Void;
    rollCall @5 :UInt32;  # A call's number.
    late @6 :Void;
    silent @7 :Void;
    regrouped @8 :Void;  # The survivors have a new communicator.
    waitsFor @10 :Int32;
    rdmaVerdict :group {  # See plait::RdmaTrial.
      distance @11 :Int32;  # It is for the neighbour that far after its sender.
      weight @12 :UInt8;
      cause @13 :Text;
    }
  }

  lastCall @9 :Signature;  # With `heartbeat`, `late` and `silent`, if there was one.
}
