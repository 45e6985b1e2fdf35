# These need an RDMA device, so they are no Meson tests: run.sh runs them in a guest that has one.
executable(
  'rdma_test',
  '../components/link_conformance_test.cpp',
  'fallback_test.cpp',
  'jobs_test.cpp',
  'queue_pair_test.cpp',
  'verbs_link_test.cpp',
  dependencies: [harness_dep, kit_core_dep, json_dep, verbs_dep],
  override_options: quick_build,
)
