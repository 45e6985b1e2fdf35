@0x873dc5e4377ff629;

$import "/capnp/c++.capnp".namespace("plait::schema");
using import "bus.capnp".handle;

# The actor "stream_manager". The asker takes the objects in its replies out of the table. The actor
# reports its calls' stalls, timeouts and failures to the transport manager.

struct CreateStream {
  struct Reply {
    queue @0 :UInt64 $handle;  # A plait::WorkStream.
  }
}

struct CreateCallOrder {
  group @0 :UInt64 $handle;  # A plait::Group.

  struct Reply {
    order @0 :UInt64 $handle;  # A plait::CallOrder.
  }
}

struct FlushReports {
  # Answered once all that calls have reported so far has been sent to the transport manager, so
  # that what the asker sends there next comes after it.
}
