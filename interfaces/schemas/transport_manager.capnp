@0xbf8667fa103c978a;

$import "/capnp/c++.capnp".namespace("plait::schema");
using import "bus.capnp".handle;
using Bus = import "bus.capnp";
using import "bus.capnp".Failure;
using import "topology_matcher.capnp".Topology;
using import "topology_matcher.capnp".Whereabouts;

# The actor "transport_manager". A rank opens a rendezvous and an endpoint, swaps contacts with the
# other ranks, joins, and in the end closes the endpoint.

struct HostStore {
  # Serves the built-in store for the start-up of one communicator.

  address @0 :Text;
  label @1 :Text;  # See plait::Credentials.
  secret @2 :Text $Bus.secret;
  nameless @3 :Bool;  # Another job may have the same address and credentials.

  struct Reply {
    address @0 :Text;
  }
}

struct CloseStore {
  # A store also closes once all who came have left.

  address @0 :Text;
}

struct MeetingPoint {
  # Where a start-up's built-in store is: at a Unix socket, or else at one of a host's ports.

  unixAddress @0 :Text;
  host @1 :Text;  # May be a name that is not known yet.
  ports @2 :List(UInt16);
  label @3 :Text;
  secret @4 :Text $Bus.secret;
  nameless @5 :Bool;     # As in HostStore.
  openedByRank0 @6 :Bool;  # If not, the store was open before any rank came.
  addressesToOpen @7 :List(Text);  # Only for the rank that hosts it, which tries them in turn.
}

struct OpenRendezvous {
  # Answered at once. The asker's own thread then waits for the other ranks.

  rank @0 :Int32;
  size @1 :Int32;
  name @2 :Text;  # Keeps apart the communicators that meet at one store.
  timeoutMs @3 :Int64 = 120000;
  union {
    builtin @4 :MeetingPoint;
    given :group {
      store @5 :UInt64 $handle;  # The host's plait::Store, which the manager takes out of the table.
      host @6 :Text;             # As in Whereabouts.
    }
  }

  struct Reply {
    rendezvous @0 :UInt64 $handle;  # A plait::Rendezvous. The asker takes it out.
  }
}

struct DivideBudget {
  # What `Join` would answer, for a job that does not run.

  topology @0 :Topology;
  bufferBytes @1 :UInt64;

  struct Reply {
    frameBytes @0 :UInt64;
    scratchBytes @1 :UInt64;
  }
}

struct Contact {
  # How to reach one rank of one communicator.

  localAddress @0 :Text;
  networkAddress @1 :Text;  # Empty if no rank needs it.
  key @2 :Text $Bus.secret;  # Random; a caller over the network must prove that it knows it.
  runtime @3 :Text;
  host @4 :Text;            # As in Whereabouts.
  machine @5 :Text;
  whyNoRdma @6 :Text;       # Absent if it has RDMA.
}

struct OpenEndpoint {
  group @0 :UInt64 $handle;  # A plait::Group, which the manager fills in from now on.
  whereabouts @1 :Whereabouts;
  networkHost @2 :Text;  # The address to listen on for TCP; empty for none.
  wantsRdma @3 :Bool;
  secret @4 :Text $Bus.secret;

  struct Reply {
    contact @0 :Contact;
  }
}

struct Join {
  # Answered once the control channel stands.

  group @0 :UInt64 $handle;
  contacts @1 :List(Contact);
  topology @2 :Topology;
  transport @3 :Text;
  bufferBytes @4 :UInt64;  # For link slots and scratch together.
  timeoutMs @5 :Int64 = 120000;
  heartbeatLimitMs @6 :Int64 = 60000;
  retryLevels @7 :UInt8;  # Bit n: broken TCP connections of level n are mended.
  link @8 :Text;          # One that was added, in place of the transport's; or empty.
  encrypts @9 :Bool = true;  # What goes to other hosts.
  trafficClass @10 :UInt8;   # As in plait::QualityOfService.
  serviceLevel @11 :UInt8;

  struct Reply {
    frameBytes @0 :UInt64;
    messageFrameBytes @1 :UInt64;  # On the point-to-point lane.
    scratchBytes @2 :UInt64;       # What the links leave of the budget.
    whyNoRdma @3 :Text;            # Only if RDMA failed its trial; TCP has then taken its place.
  }
}

struct OpenLinks {
  # Answered at once, so that a stalled peer stalls no actor. Each link appears in the group when it
  # is open, on both sides; if one cannot be opened, the group fails.

  group @0 :UInt64 $handle;
  lane @1 :UInt8;  # plait::Lane
  peers @2 :List(Int32);
}

struct Signature {
  # See plait::Signature.

  count @0 :UInt64;
  number @1 :UInt32;
  form @2 :UInt32;
}

struct ReportStall {
  # This call has been blocked for a while: compare its signature with the other ranks'.

  group @0 :UInt64 $handle;
  signature @1 :Signature;
}

struct ReportTimeout {
  # Find out who is late for this call, and then fail the group.

  group @0 :UInt64 $handle;
  number @1 :UInt32;
  complaint @2 :Text;
  suspicion @3 :Text;  # Is added if nobody is found.
}

struct Regroup {
  # Agree with the other survivors of a failed group on who they are, and where they meet.

  group @0 :UInt64 $handle;
  patienceMs @1 :Int64;
  allowsMinority @2 :Bool;

  struct Reply {
    members @0 :List(Int32);
    storeAddress @1 :Text;
    label @2 :Text;
    secret @3 :Text $Bus.secret;
  }
}

struct ReportRegrouped {
  # They have met. A rank that was left out must not take the others for dead.

  group @0 :UInt64 $handle;
}

struct ReportFailure {
  # The group has failed on this rank: tell the others.

  group @0 :UInt64 $handle;
}

struct CloseEndpoint {
  group @0 :UInt64 $handle;
}

struct LinkOpened {
  # An event.

  group @0 :UInt64 $handle;
  lane @1 :UInt8;
  peer @2 :Int32;
}

struct GroupFailed {
  # An event: a peer is lost, or a rank has reported a failure.

  group @0 :UInt64 $handle;
  cause @1 :Failure;
}
