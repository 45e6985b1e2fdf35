@0xbf04d08903b8e2d5;

$import "/capnp/c++.capnp".namespace("plait::schema");

# The actor "topology_matcher".

struct Whereabouts {
  # What a rank finds out about itself.

  host @0 :Text;     # Equal for ranks that can share memory.
  machine @1 :Text;  # Equal for ranks that run on one kernel, and so compete for its CPUs.
  cpus @2 :List(UInt32);
  cpuQuota @3 :Float64;  # In cores; 0 for none.
}

struct Locate {
  # Where is this process?

  struct Reply {
    whereabouts @0 :Whereabouts;
  }
}

struct Topology {
  # See plait::Topology.

  superPods @0 :List(List(List(Int32)));
  costs @1 :List(LevelCost);
  crowded @2 :Bool;

  struct LevelCost {
    latencyUs @0 :Float64;
    messageUs @1 :Float64;
    bandwidthGbs @2 :Float64;
  }
}

struct Match {
  # Who is where? The answer depends on the request alone, so all ranks get the same one.

  ranks @0 :List(Whereabouts);

  struct Reply {
    topology @0 :Topology;
  }
}
