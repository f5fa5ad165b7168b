format: 1
patches:
  - name: guard-group-gemm-ck
    file: guard-group-gemm-ck.patch
    sha256: 276ba50e36dfe30cb04d5d6338b7651cd9cd8ba5382b868d5f82c51480b313ba
    upstream: https://github.com/pytorch/pytorch/pull/167403
    remove_when: never; it is the worked example of a link failure on one platform
    when: {backend: rocm}
    promises:
      symbols: [at::hip::detail::group_gemm_ck]

  - name: miopen-ctc-loss
    file: miopen-ctc-loss.patch
    sha256: 25099ea6fa32c87ff32e376ee2e36137bb18bfaed95677e60b23b52afc0b9d2a
    upstream: https://github.com/pytorch/pytorch/pull/170749
    remove_when: never; it is the worked example of skipped tests that start passing
    when: {backend: rocm}
    promises:
      tests: ["*test_host*test_ctc_loss_*"]
      when: {system: linux}
