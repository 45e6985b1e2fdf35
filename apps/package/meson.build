# What other projects build against. Every path is relative, so an install can be moved.

meson.override_dependency('plait', plait_dep)
meson.override_dependency('plait-extension', extension_dep)
meson.override_dependency('plait-hccl', hccl_dep)
meson.override_dependency('plait-kit', kit_dep)

# An installed archive takes in the internal ones that it links.
static_library('plait-extension', link_whole: bus_values_lib, install: true)
static_library('plait-kit', link_whole: kit_lib, install: true)

kit_headers = [
  'apps/kit/check_tests.hpp',
  'apps/kit/component_test.hpp',
  'apps/kit/conformance/check.hpp',
  'apps/kit/conformance/conformance.hpp',
  'apps/kit/eventually.hpp',
  'apps/kit/expectations.hpp',
  'apps/kit/memory_network.hpp',
  'apps/kit/mock_actor.hpp',
  'apps/kit/node.hpp',
  'apps/kit/replay.hpp',
  'apps/kit/stepped_scheduler.hpp',
  'apps/library/parts.hpp',
  'bus/recording/recording.hpp',
  'bus/bus.hpp',
  'bus/tap.hpp',
]
foreach header : extension_headers + kit_headers
  if not header.startswith('interfaces/plait/')
    install_headers('../..' / header, install_dir: extension_include_dir / import('fs').parent(header))
  endif
endforeach
foreach name : extension_schemas
  install_data(
    '../../interfaces/schemas' / name + '.capnp',
    install_dir: extension_include_dir / 'interfaces/schemas',
  )
endforeach
install_subdir('../extension/plait', install_dir: extension_include_dir)

install_subdir('../examples/extending', install_dir: get_option('datadir') / 'plait/examples', strip_directory: true)

libdir = get_option('libdir')
up_from_libdir = []
foreach part : libdir.split('/')
  up_from_libdir += '..'
endforeach
places = {
  'VERSION': meson.project_version(),
  'UP': '/'.join(up_from_libdir),
  'LIBDIR': libdir,
  'INCLUDEDIR': get_option('includedir'),
}

shared = '-Wl,-rpath,${libdir} '
for_parts = '-I${includedir} -I${includedir}/plait-extension'
foreach name, facts : {
  'plait': ['Collectives and tensor work across ranks', '', '-I${includedir}', shared],
  'plait-extension': ['For plugins and actors', 'capnp fmt', for_parts, ''],
  'plait-hccl': ['The C API of HCCL, on Plait', '', '-I${includedir}/plait-hccl', shared],
  'plait-kit': ['For tests of parts', 'capnp fmt hwloc libgcrypt libhwy openssl spdlog', for_parts, ''],
}
  configure_file(
    input: 'package.pc.in',
    output: name + '.pc',
    configuration: places + {
      'NAME': name,
      'DESCRIPTION': facts[0],
      'REQUIRES': facts[1],
      'CFLAGS': facts[2],
      'RPATH': facts[3],
    },
    install_dir: libdir / 'pkgconfig',
  )
endforeach

foreach name : ['PlaitConfig.cmake', 'PlaitConfigVersion.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: places,
    install_dir: libdir / 'cmake/Plait',
  )
endforeach
