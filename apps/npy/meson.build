npy_lib = static_library(
  'plait_npy',
  'file.cpp',
  'header.cpp',
  'npy.cpp',
  dependencies: interfaces_dep,
)
npy_dep = declare_dependency(link_with: npy_lib, dependencies: interfaces_dep)
