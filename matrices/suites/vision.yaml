# torchvision's native operators. Its own conftest marks each test that needs a GPU.
suites:
  vision-ops:
    <<: &vision
      component: vision
      tests: test/test_ops.py
      files: [test/**, pytest.ini, version.txt]
      requirements: [expecttest, pytest-mock]
      timeout: 2h
    gate: {gpus: 1, limit_gpus: true}
    args: [-m, needs_cuda]

  vision-nms-cpu:
    <<: *vision
    args: [-m, not needs_cuda, -k, TestNMS]
