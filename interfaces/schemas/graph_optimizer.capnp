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
  groups @7 :List(GroupFacts);

  struct GroupFacts {
    name @0 :Text;
    size @1 :Int32;
    usesNetwork @2 :Bool;
  }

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

struct SplitProblem {
  # A model's gradients, in the order in which they become ready, and how long the all-reduce of a
  # bucket takes. A split lists each bucket's last gradient, counting from 0.

  gradients @0 :List(Gradient);
  union {
    samples @1 :List(Sample);  # Of rising size. Straight lines join them.
    linear :group {
      latencyUs @2 :Float64;
      bandwidthGbs @3 :Float64;
    }
  }

  struct Gradient {
    bytes @0 :UInt64;
    timeNs @1 :Int64;  # Since the one before it was ready.
  }

  struct Sample {
    bytes @0 :UInt64;
    us @1 :Float64;
  }
}

struct FindBestSplit {
  # The one whose last bucket ends soonest; of several, one with the fewest buckets.

  problem @0 :SplitProblem;

  struct Reply {
    split @0 :List(Int32);
  }
}

struct ProposeSplits {
  # The few that are worth timing, all different. The first stays unless another beats it.

  problem @0 :SplitProblem;

  struct Reply {
    splits @0 :List(List(Int32));
  }
}

struct ScheduleSplit {
  # When each bucket would travel, counting from the first gradient.

  problem @0 :SplitProblem;
  split @1 :List(Int32);

  struct Reply {
    buckets @0 :List(Bucket);
  }

  struct Bucket {
    first @0 :Int32;
    last @1 :Int32;
    bytes @2 :UInt64;
    readyUs @3 :Float64;
    startUs @4 :Float64;
    endUs @5 :Float64;
  }
}
