# yaml-language-server: $schema=matrix.schema.json
# The smallest real use of the recipe torch-extension: a project's sdist, against Debian's CPU build of torch.
toolchains:
  debian-torch:
    dockerfile: ../docker/debian-torch.Dockerfile
    test_image: {dockerfile: ../docker/debian-torch-test.Dockerfile}  # it has no compiler
    system_packages: true  # torch is the image's
    versions:
      torch: [dpkg-query, --show, python3-torch]

matrix:
  backend: [cpu]

components:
  scatter:
    recipe: torch-extension
    source:
      pypi: torch-scatter
      file: torch_scatter-2.1.2.tar.gz
      sha256: 69b3aa435f2424ac6a1bfb6ff702da6eb73b33ca0db38fb26989c74159258e47
    options: {CXXFLAGS: -g0}  # its libraries are stripped anyway
    timeout: 2h

suites:
  sums:  # the sdist has no tests
    component: scatter
    runner: command
    files: [setup.cfg]
    command:
      - python
      - -c
      - |
        import pathlib, sys, torch, torch_scatter
        sums = torch_scatter.segment_csr(torch.tensor([1, 2, 3, 4]), torch.tensor([0, 3, 4]))
        assert sums.tolist() == [6, 4], sums
        pathlib.Path(sys.argv[1]).write_text('<testsuite><testcase name="segment_csr"/></testsuite>')
      - ${reports}/sums.xml
