@0xd84a27c1e9b5f063;

$import "/capnp/c++.capnp".namespace("plait::schema");

# The actor "graph_optimizer". A graph can be large, so it goes by handle.

struct Optimize {
  graph @0 :UInt64;  # A plait::ir::Graph, which the optimizer takes out of the table.
  passes @1 :List(Text);
  profile @2 :Text;
  strategy @3 :Text;
  threads @4 :Int32;
  deterministic @5 :Bool;

  struct Reply {
    graph @0 :UInt64;  # The asker takes it out.
  }
}
