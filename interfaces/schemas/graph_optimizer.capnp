@0xd84a27c1e9b5f063;

$import "/capnp/c++.capnp".namespace("plait::schema");
using import "bus.capnp".handle;

# The actor "graph_optimizer". A graph can be large, so it goes by handle.

struct Fusion {
  # As plait::FusionSettings.

  percentages @0 :List(Float64);
  indices @1 :List(Int32);
  tuned @2 :List(TunedSplit);
  broadcastBytes @3 :UInt64;
  tuning @4 :Bool;
  tuningFolder @5 :Text;
  profiling @6 :Bool;  # Whether PLAIT_TRACE is on.

  struct TunedSplit {
    group @0 :Text;
    split @1 :List(Int32);
  }
}

struct ListOperations {
  struct Reply {
    names @0 :List(Text);
  }
}

struct ListPasses {
  struct Reply {
    names @0 :List(Text);  # Those that run by default, in order.
  }
}

struct Optimize {
  graph @0 :UInt64 $handle;  # A plait::ir::Graph, which the optimizer takes out of the table.
  passes @1 :List(Text);  # If absent, the default ones.
  profile @2 :Text;
  strategy @3 :Text;
  threads @4 :Int32;
  deterministic @5 :Bool;
  fusion @6 :Fusion;

  struct Reply {
    graph @0 :UInt64 $handle;  # The asker takes it out.
  }
}
