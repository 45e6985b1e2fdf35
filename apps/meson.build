subdir('library')
subdir('npy')
subdir('cli')
if get_option('python')
  subdir('python')
endif
subdir('examples')
if get_option('b_sanitize') == 'none'
  subdir('benchmarks')
endif
