@0xf9b67b93b087ed5f;

$import "/capnp/c++.capnp".namespace("plait::schema");
using import "bus.capnp".handle;
using import "collective_planner.capnp".CallKind;
using import "collective_planner.capnp".Setting;

# The actor "dispatcher". The asker takes the objects in its replies out of the table.

struct AttachGroup {
  group @0 :UInt64 $handle;  # A plait::Group.
  setting @1 :Setting;
  messageFrameBytes @2 :UInt64;
  # For a trace.
  identity @3 :Int64;  # Random, and the same on all ranks.
  oneMachine @4 :Bool;

  struct Reply {
    messenger @0 :UInt64 $handle;  # A plait::Messenger.
  }
}

struct Prepare {
  group @0 :UInt64 $handle;
  call @1 :CallKind;
  device @2 :UInt8;  # plait::DeviceId. Ranks may differ in it, so the planner is not told.

  struct Reply {
    executable @0 :UInt64 $handle;  # A plait::Executable.
    algorithm @1 :Text;
    leastBytes @2 :UInt64;
    mostBytes @3 :UInt64;
    scratchBytes @4 :UInt64;
  }
}

struct DetachGroup {
  group @0 :UInt64 $handle;
}

struct PrepareGraph {
  graph @0 :UInt64 $handle;  # A plait::ir::Graph after its passes, which the dispatcher takes out of the table.
  threads @1 :Int32;
  deterministic @2 :Bool;
  tasks @3 :List(UInt64) $handle;  # Unused, but old recordings name it.
  groups @4 :List(GraphGroup);
  readyTimes @5 :UInt64 $handle;
  # In tuning mode, a std::vector<plait::TimePoint>, which the dispatcher takes out and sizes. Each
  # run writes there when each trace node's input was ready.
  device @6 :Text;  # If absent, "cpu".
  allowTf32 @7 :Bool;

  struct GraphGroup {
    name @0 :Text;  # As the graph's nodes have it.
    group @1 :UInt64 $handle;
    order @2 :UInt64 $handle;  # A plait::CallOrder, which the dispatcher takes out of the table.
    timeoutMs @3 :Int64;
  }

  struct TaskInfo {
    # See plait::TaskInfo.

    collective @0 :Text;
    group @1 :Text;
    nodes @2 :List(Text);
    bytes @3 :UInt64;
    stream @4 :Int32;
    workspaceBytes @5 :UInt64;
    algorithm @6 :Text;  # Of its plan; a send or a receive has none.
    unfusedBecause @7 :Text;
    bands @8 :UInt32;
  }

  struct Reply {
    executable @0 :UInt64 $handle;  # A plait::GraphExecutable.
    tasks @1 :List(TaskInfo);       # Their plans are loaded.
  }
}
