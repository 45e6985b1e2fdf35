chain_planner = shared_module('chain_planner', 'chain_planner.cpp', dependencies: extension_dep)
stale_plugin = shared_module('stale_plugin', 'stale_plugin.cpp')

test(
  'extension',
  executable(
    'extension_test',
    'algorithms_test.cpp',
    'commands_test.cpp',
    'embedding_test.cpp',
    'operators_test.cpp',
    'recording_test.cpp',
    'swapping_test.cpp',
    dependencies: [kit_dep, json_dep, process_dep, test_deps],
    override_options: quick_build,
  ),
  env: {
    'PLAIT_CHAIN_PLANNER': chain_planner.full_path(),
    'PLAIT_CLI': plait_cli.full_path(),
    'PLAIT_EXAMPLES': import('fs').parent(example_plugins[0].full_path()),
    'PLAIT_LIBRARY': plait_lib.full_path(),
    'PLAIT_RECORDINGS': meson.current_source_dir() / 'recordings',
    'PLAIT_STALE_PLUGIN': stale_plugin.full_path(),
  },
  depends: [plait_cli, plait_lib, example_plugins, chain_planner, stale_plugin],
  protocol: 'gtest',
  timeout: 600,
)
