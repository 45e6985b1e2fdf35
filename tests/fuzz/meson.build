test(
  'fuzz_corpus',
  executable(
    'replay_test',
    'arrays.cpp',
    'frames.cpp',
    'graphs.cpp',
    'handshake.cpp',
    'layouts.cpp',
    'packets.cpp',
    'replay_test.cpp',
    'settings.cpp',
    cpp_args: '-DPLAIT_CORPUS="@0@"'.format(meson.current_source_dir() / 'corpus'),
    dependencies: [runtime_dep, npy_dep, kit_dep],
    override_options: quick_build,
  ),
  protocol: 'gtest',
)

if not get_option('fuzzers')
  subdir_done()
endif

# Sanitized code is slow to compile, so each fuzzer takes just the objects that it needs.
stepped_runtime = [
  interfaces_lib.extract_all_objects(recursive: false),
  kit_lib.extract_objects('memory_network.cpp', 'stepped_scheduler.cpp'),
  platform_lib.extract_objects(
    'cpu_device.cpp',
    'fork.cpp',
    'memory.cpp',
    'resting_jobs.cpp',
    'shared_heap.cpp',
    'system_error.cpp',
    'vital_sign.cpp',
  ),
]
credentials = platform_lib.extract_objects(
  'addresses.cpp',
  'authentication.cpp',
  'random.cpp',
  'variables.cpp',
)
algorithm_sources = ['algorithm_setting.cpp']
foreach name : [
  'bruck',
  'double_ring',
  'fast_double_ring',
  'halving_doubling',
  'mesh',
  'nonuniform_ring',
  'pairwise',
  'pipeline',
  'ring',
]
  algorithm_sources += 'algorithms' / name + '.cpp'
endforeach

fuzzers = {
  'arrays': [
    [],
    [
      interfaces_lib.extract_all_objects(recursive: false),
      npy_lib.extract_all_objects(recursive: false),
      platform_lib.extract_objects('file.cpp'),
    ],
  ],
  'frames': [
    ['no_kernels.cpp', 'no_tile_kernels.cpp'],
    [
      stepped_runtime,
      dispatcher_lib.extract_objects('message_lane.cpp', 'post_office.cpp'),
      transport_manager_lib.extract_objects('links/ring_link.cpp', 'links/tcp.cpp', 'retry/session.cpp'),
    ],
  ],
  'graphs': [
    ['no_kernels.cpp'],
    [
      stepped_runtime,
      bus_lib.extract_all_objects(recursive: false),
      graph_optimizer_lib.extract_all_objects(recursive: false),
      tiling_service_lib.extract_all_objects(recursive: false),
      dispatcher_lib.extract_objects(
        'graph/block_order.cpp',
        'graph/graph_executor.cpp',
        'graph/instruction.cpp',
        'graph/memory_map.cpp',
        'graph/translation.cpp',
      ),
      kernels_lib.extract_objects(tile_kernel_sources),
      platform_lib.extract_objects('file.cpp', 'json_document.cpp', 'log.cpp', 'read_file.cpp'),
      runtime_lib.extract_objects(
        'graph/graph.cpp',
        'graph/graph_file.cpp',
        'graph/graph_message.cpp',
        'graph/message_json.cpp',
        'graph/ports.cpp',
        'graph/tensor.cpp',
      ),
    ],
  ],
  'handshake': [
    ['no_kernels.cpp', 'no_tile_kernels.cpp', 'packets.cpp'],
    [
      stepped_runtime,
      credentials,
      bus_lib.extract_all_objects(recursive: false),
      transport_manager_lib.extract_all_objects(recursive: false),
      platform_lib.extract_objects(
        'log.cpp',
        'packet_socket.cpp',
        'reactor.cpp',
        'verbs/adapter.cpp',
        'verbs/completion_queue.cpp',
        'verbs/library.cpp',
        'verbs/owned.cpp',
        'verbs/port_choice.cpp',
        'verbs/queue_pair.cpp',
        'verbs/registered_memory.cpp',
      ),
    ],
  ],
  'layouts': [
    [],
    [
      interfaces_lib.extract_all_objects(recursive: false),
      platform_lib.extract_objects('addresses.cpp', 'json_document.cpp', 'system_error.cpp'),
      topology_matcher_lib.extract_objects('layout.cpp', 'rank_table.cpp'),
    ],
  ],
  'settings': [
    [],
    [
      credentials,
      interfaces_lib.extract_all_objects(recursive: false),
      platform_lib.extract_objects('system_error.cpp'),
      collective_planner_lib.extract_objects(algorithm_sources),
      runtime_lib.extract_objects('startup/meeting_point.cpp', 'startup/settings.cpp'),
    ],
  ],
}
foreach name, parts : fuzzers
  executable(
    'fuzz_' + name,
    name + '.cpp',
    'libfuzzer_entry.cpp',
    parts[0],
    schema_headers,
    objects: parts[1],
    cpp_args: '-DPLAIT_FUZZ_TARGET=' + name,
    link_args: '-fsanitize=fuzzer',
    include_directories: [project_root, public_headers],
    dependencies: [capnp_dep, fmt_dep, highway_dep, sodium_dep, spdlog_dep, threads_dep, verbs_dep],
  )
endforeach
