@0xd6c2a7e4915b3f08;

$import "/capnp/c++.capnp".namespace("plait::file");

# A graph file, as docs/graph-files.md describes it. A binary file is eight magic bytes and one
# unpacked message whose root is a Graph. A JSON file has the same fields, in snake_case.
#
# Files of every version must keep opening. So no field is ever renamed, renumbered or given another
# meaning or default, and a writer that uses a new field or name raises the version.
#
# A list named xSizes takes the place of x if an entry is no plain number. JSON has one key for both.

struct Graph {
  version @0 :UInt32;
  storages @1 :List(Storage);
  tensors @2 :List(Tensor);  # If left out, tensor i is all of storage i.
  operations @3 :List(Operation);
  conditions @4 :List(Condition);
  weights @5 :Weights;  # Left out if it has no weights file.
}

struct Weights {
  # Of the whole file.

  bytes @0 :Int64;
  crc32 @1 :UInt32;
}

struct Condition {
  atLeastZero @0 :Text;
  text @1 :Text;
}

struct Attribute {
  # It has one of the three values.

  name @0 :Text;
  size @1 :Text;
  number @2 :Float64;
  list @3 :List(Int64);
  listSizes @4 :List(Text);
}

enum Choice {
  # In JSON: left out, false or true.

  open @0;
  no @1;
  yes @2;
}

struct Extent {
  # perBatch * batch + shift, or else size; kept within the axis.

  perBatch @0 :Int64;
  shift @1 :Int64;
  size @2 :Text;
}

struct Alias {
  storage @0 :Int32 = -1;
  offset @1 :Int64;  # In elements, like the strides.
  strides @2 :List(Int64);
  stridesSizes @3 :List(Text);
  start @4 :Text;  # The offset, if it is no plain number.
  window @5 :Bool;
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
  shapeSizes @10 :List(Text);
  state @11 :Bool;
  weightsOffset @12 :Int64;  # In place of values or data: where in the weights file it starts.
}

struct Tensor {
  storage @0 :Int32 = -1;
  shape @1 :List(Int64);  # If left out, that of the storage.
  offset @2 :List(Int64);
  valid @3 :List(Extent);
  shapeSizes @4 :List(Text);
  offsetSizes @5 :List(Text);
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
  experts @12 :Int32;
  members @13 :List(Text);
  digest @14 :UInt32;
  unfusedBecause @15 :Text;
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
  block @18 :Int32 = -1;  # Only in version 1.
  collective @19 :Collective;
  offsetSizes @20 :List(Text);
  sizes @21 :List(Int64);
  sizesSizes @22 :List(Text);
  variable @23 :UInt32;
  attributes @24 :List(Attribute);
  label @25 :Text;
  line @26 :Text;
  onPieces @27 :Bool;
  text @28 :Text;
}
