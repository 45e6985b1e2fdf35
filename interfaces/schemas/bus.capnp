@0xaa7618ff519dd67a;

$import "/capnp/c++.capnp".namespace("plait::schema");

# A request is any struct, and its answer is the struct `Reply` nested in it, or a `Failure`.
# A field that holds a handle is a UInt64 key into the runtime's table.

struct Failure {
  kind @0 :UInt8;  # plait::ErrorKind
  text @1 :Text;
}

struct Done {}
# The answer to a request that has no `Reply`.
