test('layering', python, args: files('check_layering_test.py'))
