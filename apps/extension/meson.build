extension_dep = declare_dependency(
  link_with: bus_values_lib,
  sources: interface_version,
  include_directories: include_directories('.'),
  dependencies: interfaces_dep,
)
