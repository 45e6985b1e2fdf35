# In a folder of their own, so that they cannot shadow those of an installed CANN.
hccl_headers = include_directories('include')
foreach folder : ['acl', 'hccl']
  install_subdir('include' / folder, install_dir: get_option('includedir') / 'plait-hccl')
endforeach

hccl_lib = shared_library(
  'plait-hccl',
  'boundary.cpp',
  'collectives.cpp',
  'communicators.cpp',
  'config.cpp',
  'copies.cpp',
  'devices.cpp',
  'events.cpp',
  'joining.cpp',
  'mapped_memory.cpp',
  'memory.cpp',
  'point_to_point.cpp',
  'process_runtime.cpp',
  'profiler.cpp',
  'registered_memory.cpp',
  'streams.cpp',
  include_directories: [project_root, hccl_headers],
  dependencies: [plait_dep, fmt_dep],
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
    # The runtime's threads may outlive a dlclose.
    '-Wl,-z,nodelete',
  ],
  link_depends: 'exports.map',
  version: meson.project_version(),
  install: true,
  install_rpath: '$ORIGIN',
)

hccl_dep = declare_dependency(link_with: hccl_lib, include_directories: hccl_headers, dependencies: threads_dep)
