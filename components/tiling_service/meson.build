tiling_service_lib = static_library(
  'plait_tiling_service',
  'gpu_tiling.cpp',
  'host_broadcast.cpp',
  'matmul_tiling.cpp',
  'profiles.cpp',
  'reference_broadcast.cpp',
  'tiling_service.cpp',
  'tilings.cpp',
  dependencies: [bus_dep],
  override_options: in_dozens + light_build,
)
tiling_service_dep = declare_dependency(link_with: tiling_service_lib, dependencies: bus_dep)
