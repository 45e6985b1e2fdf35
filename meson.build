project(
  'plait',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: [
    'cpp_std=c++20',
    'buildtype=release',
    'warning_level=2',
    'libdir=lib',
    'unity=on',
    'unity_size=12',
  ],
)

# Name all that is missing at once: pip, unlike ./dev, installs none of it.
missing = add_languages('cpp', native: false, required: false) ? [] : ['g++']
foreach program, package : {'pkg-config': 'pkg-config', 'capnp': 'capnproto'}
  missing += find_program(program, required: false).found() ? [] : [package]
endforeach
foreach library, package : {
  'CLI11': 'libcli11-dev',
  'capnp': 'libcapnp-dev',
  'fmt': 'libfmt-dev',
  'hwloc': 'libhwloc-dev',
  'libgcrypt': 'libgcrypt20-dev',
  'libhwy': 'libhwy-dev',
  'libibverbs': 'libibverbs-dev',
  'nlohmann_json': 'nlohmann-json3-dev',
  'openssl': 'libssl-dev',
  'spdlog': 'libspdlog-dev',
}
  missing += dependency(library, required: false).found() ? [] : [package]
endforeach
if get_option('python')
  target_python = import('python').find_installation(pure: false)
  has_headers = import('fs').is_file(target_python.get_path('include') / 'Python.h')
  missing += has_headers ? [] : ['python3-dev']
endif
if missing.length() > 0
  error(
    'Plait needs system packages that are missing. On Debian or Ubuntu, run:\n  sudo apt-get install',
    ' '.join(missing),
  )
endif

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

if get_option('buildtype') == 'release' and meson.version().version_compare('>=1.4')
  # Meson turns these checks on from that version.
  add_project_arguments('-U_GLIBCXX_ASSERTIONS', language: 'cpp')
endif

threads_dep = dependency('threads')
fmt_dep = dependency('fmt', include_type: 'system')
if fmt_dep.version().version_compare('<10')
  # At -O3, g++ 12 reports an overflow that cannot happen in fmt's parser, a page for each file.
  add_project_arguments(cpp.get_supported_arguments('-Wno-stringop-overflow'), language: 'cpp')
endif
capnp_dep = dependency('capnp', include_type: 'system')
highway_dep = dependency('libhwy', include_type: 'system')
hwloc_dep = dependency('hwloc', include_type: 'system')
openssl_dep = dependency('openssl', version: '>=3.0', include_type: 'system')
gcrypt_dep = dependency('libgcrypt', include_type: 'system')
# Only its headers: platform/verbs/library.cpp loads it.
verbs_dep = [
  dependency('libibverbs', include_type: 'system').partial_dependency(compile_args: true),
  cpp.find_library('dl', required: false),
]
spdlog_dep = dependency('spdlog', include_type: 'system')
json_dep = dependency('nlohmann_json', include_type: 'system')
cli11_dep = dependency('CLI11', include_type: 'system')

# Asio, ConcurrentQueue and GoogleTest come from subprojects/ if the system lacks them, or with
# --force-fallback-for=NAME. The first two are only headers, often with no pkg-config file.
forced = get_option('force_fallback_for')
if get_option('wrap_mode') == 'forcefallback'
  forced += ['asio', 'concurrentqueue']
endif

if 'asio' not in forced and cpp.has_header('asio/version.hpp')
  asio_dep = declare_dependency(dependencies: threads_dep)
else
  asio_dep = dependency('asio', include_type: 'system')
endif

queue_dep = dependency('', required: false)
queue_folders = ['concurrentqueue', 'concurrentqueue/moodycamel', 'moodycamel', '']
foreach folder : 'concurrentqueue' in forced ? [] : queue_folders
  foreach prefix : ['/usr/local/include', '/usr/include']
    if not queue_dep.found() and import('fs').is_file(prefix / folder / 'concurrentqueue.h')
      queue_dep = declare_dependency(
        include_directories: include_directories(prefix / folder, is_system: true),
      )
    endif
  endforeach
endforeach
if not queue_dep.found()
  queue_dep = dependency('concurrentqueue', include_type: 'system')
endif

if get_option('tests')
  gtest_dep = dependency('gtest_main', include_type: 'system')
  gmock_dep = dependency('gmock', include_type: 'system')
  rapidcheck_dep = cpp.find_library('rapidcheck', has_headers: 'rapidcheck.h')
endif

# Sources are compiled a dozen at a time, which is several times faster. A subproject has no say in that option.
in_dozens = get_option('unity') == 'off' and meson.is_subproject() ? ['unity=on', 'unity_size=12'] : []

# For code that runs at start-up or in a tool, and for tests that would be slow with no optimization.
light_build = get_option('optimization') in ['2', '3'] ? ['optimization=1'] : []

project_root = include_directories('.')
extension_include_dir = get_option('includedir') / 'plait-extension'

python = find_program('python3')

# Each layer may use only those before it.
custom_target(
  'layering',
  input: 'tests/layering/check_layering.py',
  output: 'layering.stamp',
  depfile: 'layering.d',
  command: [python, '@INPUT@', meson.current_source_dir(), '@OUTPUT@', '@DEPFILE@'],
  build_by_default: true,
)
subdir('interfaces')
subdir('platform')
subdir('bus')
subdir('components')
subdir('apps')
if get_option('tests')
  subdir('tests')
endif
