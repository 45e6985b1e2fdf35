# Each of these links its own component and no other, which proves that they are independent.
component_tests = {
  'collective_planner': [collective_planner_dep, []],
  'dispatcher': [dispatcher_dep, ['collective_task_test.cpp', 'post_office_test.cpp', 'copying_test.cpp']],
  'graph_optimizer': [
    graph_optimizer_dep,
    [
      'passes/atomic_lowering_test.cpp',
      'passes/cube_attributes_test.cpp',
      'passes/discontinuous_inputs_test.cpp',
      'passes/tensor_passes_test.cpp',
      'passes/whole_matmuls_test.cpp',
      'split_search_test.cpp',
    ],
  ],
  'stream_manager': [stream_manager_dep, ['stream_queue_test.cpp', '../system/allocation_count.cpp']],
  'tiling_service': [tiling_service_dep, []],
  'topology_matcher': [topology_matcher_dep, []],
  'transport_manager': [transport_manager_dep, ['link_conformance_test.cpp', 'rendezvous_test.cpp', 'ring_link_test.cpp']],
}
threaded = ['dispatcher', 'stream_manager', 'transport_manager']
foreach name, parts : component_tests
  if only_threaded and name not in threaded
    continue
  endif
  test(
    name,
    executable(
      name + '_test',
      name + '_test.cpp',
      parts[1],
      dependencies: [parts[0], support_dep],
      override_options: quick_build,
    ),
    protocol: 'gtest',
    timeout: 120,
  )
endforeach
if not only_threaded
  subdir('layout')
  subdir('plans')
endif
