@0x873dc5e4377ff629;

$import "/capnp/c++.capnp".namespace("plait::schema");
using import "bus.capnp".handle;

# The actor "stream_manager".

struct CreateStream {
  struct Reply {
    queue @0 :UInt64 $handle;  # A plait::WorkQueue, for the asker to take out of the table.
  }
}
