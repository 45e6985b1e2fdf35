subdir('library')
subdir('extension')
subdir('kit')
subdir('npy')
subdir('cli')
if get_option('python')
  subdir('python')
else
  subdir('hccl')
  subdir('package')
endif
if meson.is_subproject()
  subdir_done()
endif
subdir('examples')
if get_option('b_sanitize') == 'none'
  subdir('benchmarks')
endif
