"""Collectives over shared memory, TCP and RDMA.

Importing this loads no native code, since every `import torch` comes through here.
"""
