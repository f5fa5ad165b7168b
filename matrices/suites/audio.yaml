# The test plan of the HIP port, pytorch/audio#4180: eleven selections, each with the passes that it must reach.
# With no GPU, pytest exits 0 on all of them, while 177 of their 179 tests are skipped.
suites:
  audio-rnnt-functional:
    <<: &audio
      component: audio
      gate: {gpus: 1}
      files: [test/**, version.txt]
      requirements: [pytest, expecttest, numpy, parameterized, scipy]
      timeout: 30m
    tests: test/torchaudio_unittest/functional/functional_cuda_test.py
    args: [-k, test_rnnt]
    expect: 18

  audio-rnnt-torchscript:
    <<: *audio
    tests: test/torchaudio_unittest/functional/torchscript_consistency_cuda_test.py
    args: [-k, test_rnnt]
    expect: 1

  audio-rnnt-autograd:
    <<: *audio
    tests: test/torchaudio_unittest/functional/autograd_cuda_test.py
    args: [-k, test_rnnt]
    expect: 3

  audio-rnnt-transforms-autograd:
    <<: *audio
    tests: test/torchaudio_unittest/transforms/autograd_cuda_test.py
    args: [-k, test_rnnt]
    expect: 3

  audio-rnnt-transforms-torchscript:
    <<: *audio
    tests: test/torchaudio_unittest/transforms/torchscript_consistency_cuda_test.py
    args: [-k, test_rnnt]
    expect: 1

  audio-lfilter-functional:
    <<: *audio
    tests: test/torchaudio_unittest/functional/functional_cuda_test.py
    args: [-k, test_lfilter]
    expect: 19

  audio-lfilter-autograd:
    <<: *audio
    tests: test/torchaudio_unittest/functional/autograd_cuda_test.py
    args: [-k, test_lfilter]
    expect: 6

  audio-lfilter-batch:
    <<: *audio
    gate: {}  # these run on the processor
    tests: test/torchaudio_unittest/functional/batch_consistency_test.py
    args: [-k, test_lfilter]
    expect: 2

  audio-lfilter-torchscript:
    <<: *audio
    tests: test/torchaudio_unittest/functional/torchscript_consistency_cuda_test.py
    args: [-k, test_lfilter]
    expect: 1

  audio-forced-align:
    <<: *audio
    tests: test/torchaudio_unittest/functional/functional_cuda_test.py
    args: [-k, test_forced_align]
    expect:  # 36 of the tests need a second GPU
      - {passes: 84}
      - {passes: 120, gpus: 2}

  audio-ctc-decoder:
    <<: *audio
    tests: test/torchaudio_unittest/models/decoder/cuda_ctc_decoder_test.py
    expect: 3

  # All of the project's tests, about 4,800.
  torchaudio-full:
    <<: *audio
    required: false
    files: [test/**, examples/**, version.txt]
    requirements: [pytest, expecttest, numpy, parameterized, scipy, torchcodec]
    tests: test/torchaudio_unittest
    env:
      TORCHAUDIO_TEST_WITH_ROCM: ${is_rocm}
    timeout: 3h
