capnp_compiler = find_program('capnp')

schema_names = [
  'bus',
  'collective_planner',
  'dispatcher',
  'graph_file',
  'graph_optimizer',
  'peers',
  'recording',
  'stream_manager',
  'tiling_service',
  'topology_matcher',
  'transport_manager',
]
schema_files = []
schema_outputs = []
schema_folders = []
foreach name : schema_names
  schema_files += name + '.capnp'
  schema_outputs += [name + '.capnp.h', name + '.capnp.c++']
  is_internal = name in ['graph_file', 'peers', 'recording']
  schema_folders += [is_internal ? false : extension_include_dir / 'interfaces/schemas', false]
endforeach

schemas = custom_target(
  'schemas',
  input: schema_files,
  output: schema_outputs,
  command: [capnp_compiler, 'compile', '--src-prefix=@CURRENT_SOURCE_DIR@', '-oc++:@OUTDIR@', '@INPUT@'],
  install: true,
  install_dir: schema_folders,
)
schema_headers = []
foreach index : range(schema_names.length())
  schema_headers += schemas[2 * index]
endforeach
