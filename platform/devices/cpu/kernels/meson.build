# With these checks the inlined vector code takes four times as long to compile. Every load and
# store of a buffer is still checked.
kernels_args = []
if get_option('b_sanitize').contains('address')
  kernels_args += ['-fno-sanitize-address-use-after-scope', '-fno-sanitize=alignment']
endif
if get_option('fuzzers')
  kernels_args += ['-fno-sanitize-address-use-after-scope', '-fno-sanitize=undefined,fuzzer-no-link']
endif

kernels_lib = static_library(
  'plait_kernels',
  'integer_average.cpp',
  'move.cpp',
  'cpu_tile_kernels.cpp',
  'tiles/amx.cpp',
  'tiles/copy.cpp',
  'tiles/fold.cpp',
  'tiles/map.cpp',
  'tiles/matmul.cpp',
  'tiles/multiplier.cpp',
  'tiles/packed.cpp',
  'tiles/packed_multipliers.cpp',
  'tiles/plain_loops.cpp',
  'tiles/shallow.cpp',
  'tiles/stage.cpp',
  'tiles/vector_loops.cpp',
  'weighted_sum.cpp',
  cpp_args: kernels_args,
  # Highway includes some of these files several times.
  override_options: 'unity=off',
  dependencies: [interfaces_dep, highway_dep],
)
kernels_dep = declare_dependency(link_with: kernels_lib, dependencies: interfaces_dep)
