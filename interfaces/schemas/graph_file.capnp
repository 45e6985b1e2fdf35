@0xd6c2a7e4915b3f08;

$import "/capnp/c++.capnp".namespace("plait::file");

# A graph file, as docs/graph-files.md describes it. A binary file is eight magic bytes and one
# unpacked message whose root is a Graph. A JSON file has the same fields, in snake_case.
#
# Files of every version must keep opening. So no field is ever renamed, renumbered or given another
# meaning or default, and a writer that uses a new field or name raises the version.

struct Graph {
  version @0 :UInt32;
  storages @1 :List(Storage);
  tensors @2 :List(Tensor);  # If left out, tensor i is all of storage i.
  operations @3 :List(Operation);
}

enum Choice {
  # In JSON: left out, false or true.

  open @0;
  no @1;
  yes @2;
}

struct Extent {
  # perBatch * batch + shift, kept within the axis.

  perBatch @0 :Int64;
  shift @1 :Int64;
}

struct Alias {
  storage @0 :Int32 = -1;
  offset @1 :Int64;  # In elements, like the strides.
  strides @2 :List(Int64);
}

struct Storage {
  name @0 :Text;
  role @1 :Text = "internal";
  type @2 :Text;  # With the shape, or else both are left to shape inference.
  shape @3 :List(Int64);
  space @4 :Text = "ddr";
  rows @5 :Extent;
  nz @6 :Bool;
  alias @7 :Alias;
  values @8 :List(Float64);  # A constant has these, or else data.
  data @9 :Data;  # Little-endian. In JSON, two hexadecimal digits for each byte.
}

struct Tensor {
  storage @0 :Int32 = -1;
  shape @1 :List(Int64);  # If left out, that of the storage.
  offset @2 :List(Int64);
  valid @3 :List(Extent);
}

struct Collective {
  kind @0 :Text;
  group @1 :Text = "world";
  name @2 :Text;
  reduction @3 :Text = "sum";
  ranks @4 :Int32;
  rank @5 :Int32;
  tag @6 :Int32;
  sendRows @7 :List(Int64);
  receiveRows @8 :List(Int64);
  fusion @9 :Int32 = 1;
  fusionId @10 :Int32 = -1;
  bucket @11 :Int32 = -1;
}

struct Operation {
  op @0 :Text;
  inputs @1 :List(UInt32);
  outputs @2 :List(UInt32);
  function @3 :Text = "add";
  offset @4 :List(Int64);
  axes @5 :List(Int64);
  keepAxes @6 :Bool;
  epsilon @7 :Float64;
  transposeLeft @8 :Bool;
  transposeRight @9 :Bool;
  atomic @10 :Bool;
  nzMask @11 :UInt8;
  isNz @12 :Choice;
  outer @13 :Int64;
  inner @14 :Int64;
  cubeTile @15 :List(Int64);
  vectorTile @16 :List(Int64);
  splitK @17 :Choice;
  block @18 :Int32 = -1;
  collective @19 :Collective;
}
