@0xbf04d08903b8e2d5;

$import "/capnp/c++.capnp".namespace("plait::schema");

# The actor "topology_matcher".

struct Whereabouts {
  # What a rank finds out about itself.

  host @0 :Text;     # Equal for ranks that can share memory.
  machine @1 :Text;  # Equal for ranks that run on one kernel, and so compete for its CPUs.
  cpus @2 :List(UInt32);
  cpuQuota @3 :Float64;  # In cores; 0 for none.
  container @4 :Text;    # Equal for ranks that are taken to share the quota. If unset, `host`.

  # The parts of the machine that hold all of `cpus`; -1 if none does, or if it is not known.
  package @5 :Int32 = -1;
  numaNode @6 :Int32 = -1;
  lastCache @7 :Int32 = -1;
}

struct Locate {
  # Where is this process?

  socketDirectory @0 :Text;  # Empty unless Unix sockets are files there.

  struct Reply {
    whereabouts @0 :Whereabouts;
  }
}

struct Topology {
  # See plait::Topology.

  superPods @0 :List(List(List(Int32)));
  costs @1 :List(LevelCost);
  crowded @2 :Bool;
  links @3 :List(UInt8);  # plait::LinkKind
  sockets @4 :List(Int32);
  socketBandwidthGbs @5 :Float64;

  struct LevelCost {
    latencyUs @0 :Float64;
    messageUs @1 :Float64;
    bandwidthGbs @2 :Float64;
  }
}

struct Layout {
  # Who is where, as the user says it. See plait::RankLayout.

  superPods @0 :List(List(List(Int32)));
  rootHost @1 :Text;
  rootPort @2 :UInt16;
}

struct ReadLayout {
  union {
    shape @0 :Text;      # As in 2x4x8.
    rankTable @1 :Data;  # The file's bytes.
  }

  struct Reply {
    layout @0 :Layout;
  }
}

struct AssumeTopology {
  # For a job that does not run: the layout as it is, with each level's usual link and its cost.

  layout @0 :Layout;
  sockets @1 :UInt32;  # Each server's ranks are spread over so many; 0 is the same as 1.

  struct Reply {
    topology @0 :Topology;
  }
}

struct Match {
  # Who is where? The answer depends on the request alone, so all ranks get the same one.

  ranks @0 :List(Whereabouts);
  layout @1 :Layout;    # With no super pods, ranks that share a host form a server.
  transport @2 :Text;   # auto (or empty), shm, tcp or verbs.
  allHaveRdma @3 :Bool;

  struct Reply {
    topology @0 :Topology;
  }
}
