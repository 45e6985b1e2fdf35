npy_lib = static_library(
  'plait_npy',
  'header.cpp',
  'npy.cpp',
  dependencies: platform_dep,
)
npy_dep = declare_dependency(link_with: npy_lib, dependencies: platform_dep)
