@0xaa7618ff519dd67a;

$import "/capnp/c++.capnp".namespace("plait::schema");

# A request is any struct, and its answer is the struct `Reply` nested in it, or a `Failure`.

annotation handle @0xe1b7a4c95d3f2086 (field) :Void;
# A UInt64 key into the runtime's table, or a list of them. 0 is none.

annotation secret @0xf4d28c1a7b6e9053 (field) :Void;
# A text that recordings blank out.

struct Failure {
  kind @0 :UInt8;  # plait::ErrorKind
  text @1 :Text;
}

struct Done {}
# The answer to a request that has no `Reply`.
