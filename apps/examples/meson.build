first_program = executable('first_program', 'first_program.cpp', dependencies: plait_dep)
average_npy = executable('average_npy', 'average_npy.cpp', dependencies: [plait_dep, npy_dep])
keep_averaging = executable('keep_averaging', 'keep_averaging.cpp', dependencies: plait_dep)
executable('first_graph', 'first_graph.cpp', dependencies: plait_dep)
executable('first_kernel', 'first_kernel.cpp', dependencies: plait_dep)
serve_encoder = executable('serve_encoder', 'serve_encoder.cpp', dependencies: plait_dep)
train_mlp = executable('train_mlp', 'train_mlp.cpp', dependencies: [plait_dep, npy_dep])

# Users build these outside the tree, with extending/CMakeLists.txt. Here they serve the tests.
if get_option('tests')
  example_plugins = []
  foreach name : ['fixed_tiles', 'half_ring', 'recurrence', 'silu_pass', 'tree_all_reduce']
    example_plugins += shared_module(name, 'extending' / name + '.cpp', dependencies: extension_dep)
  endforeach
  executable('host', 'extending/host.cpp', dependencies: [plait_dep, extension_dep], build_by_default: false)
  executable(
    'fixed_tiles_test',
    'extending/fixed_tiles_test.cpp',
    objects: example_plugins[0].extract_all_objects(recursive: false),
    dependencies: [kit_dep, gtest_dep, gmock_dep],
    build_by_default: false,
  )
endif
