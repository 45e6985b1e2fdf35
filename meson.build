project(
  'plait',
  'cpp',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2', 'libdir=lib'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-fvisibility=hidden',
  '-fvisibility-inlines-hidden',
  # A fused multiply-add rounds once where two steps round twice, and ranks must get the same bits.
  '-ffp-contract=off',
  # TSan does not model the fences of Asio, ConcurrentQueue and the links, and g++ says so.
  cpp.get_supported_arguments('-Wno-tsan'),
  language: 'cpp',
)

threads_dep = dependency('threads')
fmt_dep = dependency('fmt', include_type: 'system')
capnp_dep = dependency('capnp', include_type: 'system')
highway_dep = dependency('libhwy', include_type: 'system')
hwloc_dep = dependency('hwloc', include_type: 'system')
sodium_dep = dependency('libsodium', include_type: 'system')
spdlog_dep = dependency('spdlog', include_type: 'system')
json_dep = dependency('nlohmann_json', include_type: 'system')
cli11_dep = dependency('CLI11', include_type: 'system')
asio_dep = declare_dependency()
queue_dep = declare_dependency()

project_root = include_directories('.')

# Each layer may use only those before it.
subdir('interfaces')
subdir('platform')
subdir('bus')
subdir('components')
subdir('apps')
if get_option('tests')
  subdir('tests')
endif
