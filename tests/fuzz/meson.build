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
    dependencies: [runtime_dep, npy_dep, support_dep],
    override_options: quick_build,
  ),
  protocol: 'gtest',
)

if not get_option('fuzzers')
  subdir_done()
endif

foreach name : ['arrays', 'frames', 'graphs', 'handshake', 'layouts', 'settings']
  executable(
    'fuzz_' + name,
    name + '.cpp',
    'libfuzzer_entry.cpp',
    name == 'handshake' ? ['packets.cpp'] : [],
    cpp_args: '-DPLAIT_FUZZ_TARGET=' + name,
    link_args: '-fsanitize=fuzzer',
    dependencies: [runtime_dep, npy_dep, kit_core_dep],
  )
endforeach
