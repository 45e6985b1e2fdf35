project('concurrentqueue', 'cpp', version: '1.0.4', license: 'BSD-2-Clause OR BSL-1.0')

concurrentqueue_dep = declare_dependency(
  include_directories: include_directories('.', is_system: true),
)
