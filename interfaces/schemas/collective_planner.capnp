@0xdba44071da657074;

$import "/capnp/c++.capnp".namespace("plait::schema");
using import "bus.capnp".handle;
using import "topology_matcher.capnp".Topology;

# The actor "collective_planner".

struct Operand {
  kind @0 :UInt8;  # plait::Operand::Kind
  index @1 :UInt32;
}

struct Task {
  # See plait::Task.

  sources @0 :List(Operand);
  destinations @1 :List(Operand);
  extent @2 :Operand;
  after @3 :List(UInt32);
  step @4 :UInt32;
  completes @5 :Bool;
  kernel @6 :UInt64 $handle;  # Unused, but old recordings name it.
}

struct Plan {
  # See plait::Plan.

  algorithm @0 :Text;
  parts @1 :UInt32;
  scratchSlots @2 :UInt32;
  segmentBytes @3 :UInt64;
  inPlace @4 :Bool;
  tasks @5 :List(Task);
  codec @6 :UInt64 $handle;
  codedPeers @7 :List(Int32);
}

struct Setting {
  # What the ranks of a communicator agreed on when they created it.

  topology @0 :Topology;
  algorithm @1 :Text;  # The ALGO setting; empty for automatic.
  frameBytes @2 :UInt64;
  scratchBytes @3 :UInt64;
  strict @4 :Bool;  # DETERMINISTIC=strict
}

struct CallKind {
  collective @0 :UInt8;  # plait::Collective
  type @1 :UInt8;        # plait::DataType
  op @2 :UInt8;          # plait::Op
  root @3 :Int32;
  inPlace @4 :Bool;
  # Only `inPlace` may differ between ranks, so what travels on links must not depend on it.

  bytes @5 :UInt64;  # Of all blocks together; 0 where the ranks do not all know it.
}

struct CheckSetting {
  # Fails, with the cause, if no call could be planned with this ALGO setting.

  algorithm @0 :Text;
  strict @1 :Bool;
}

struct PlanCollective {
  setting @0 :Setting;
  rank @1 :Int32;
  call @2 :CallKind;

  struct Reply {
    plan @0 :Plan;
    predictedUs @1 :Float64;
    leastBytes @2 :UInt64;
    mostBytes @3 :UInt64;
    # Every size in this range gets the same plan.
  }
}

struct ExplainCollective {
  # All ranks' plans at once, and the candidates, for `plait plan` and `plait tune`. A planner that
  # replaces Plait's is never asked this, but `PlanCollective` for each rank.

  setting @0 :Setting;
  call @1 :CallKind;

  struct Reply {
    plans @0 :UInt64 $handle;  # A plait::JobPlans. The asker takes it out.
  }
}
