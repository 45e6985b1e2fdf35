# TSan can find nothing in tests that run on one thread, so its build has only the others.
only_threaded = get_option('b_sanitize') == 'thread'

subdir('support')
subdir('platform')
subdir('bus')
subdir('components')
subdir('apps')
subdir('graphs')
subdir('system')
subdir('extension')
subdir('devices')
if not only_threaded
  subdir('cuda')
  subdir('layering')
  subdir('tooling')
  subdir('fuzz')
  subdir('simulation')
endif
if get_option('b_sanitize') == 'none'
  subdir('rdma')
endif
