project('asio', 'cpp', version: '1.22.1', license: 'BSL-1.0')

asio_dep = declare_dependency(
  include_directories: include_directories('include', is_system: true),
  dependencies: dependency('threads'),
)
