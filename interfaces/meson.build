public_headers = include_directories('.')
install_subdir('plait', install_dir: get_option('includedir'))

interfaces_lib = static_library(
  'plait_interfaces',
  'vocabulary.cpp',
  include_directories: [project_root, public_headers],
  dependencies: fmt_dep,
)
interfaces_dep = declare_dependency(
  link_with: interfaces_lib,
  include_directories: [project_root, public_headers],
  dependencies: [fmt_dep, threads_dep],
)
