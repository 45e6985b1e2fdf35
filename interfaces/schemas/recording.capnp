@0xc6e3b1f08d5a7249;

$import "/capnp/c++.capnp".namespace("plait::file");
using import "/capnp/schema.capnp".Node;

# A recording is the 16 bytes "plait messages1\n", in which 1 is the version, and then one unpacked
# message for each `Entry`. It holds the schemas of its messages, so it needs no others.

struct Entry {
  kind @0 :UInt8;  # A request 0, a reply 1, an event 2.
  number @1 :UInt64;
  timeNs @2 :Int64;  # Since the recording began.
  from @3 :Text;
  to @4 :Text;
  type @5 :UInt64;
  content @6 :AnyStruct;
  newTypes @7 :List(Node);  # Those of the content that no earlier entry has.
  objects @8 :List(Object);

  struct Object {
    # What one of the content's handles stood for, if that can be written down.

    handle @0 :UInt64;
    union {
      graph @1 :Data;  # As in a binary graph file.
      group :group {
        name @2 :Text;
        rank @3 :Int32;
        size @4 :Int32;
      }
    }
  }
}
