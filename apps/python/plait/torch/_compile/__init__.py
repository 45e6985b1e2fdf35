"""The backend of `torch.compile`.

AOTAutograd hands `backend` graphs of ATen operations. `placement` finds those that `operators` can
express, and `partition` gathers them into segments, between which PyTorch runs the rest. A
`segment` turns its `recipe` into a Plait graph for each `layout` of inputs that it meets.

Importing this package, or `report`, loads neither Dynamo nor native code.
"""
