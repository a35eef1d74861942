# Build it with: rattler-build build --recipe packaging/conda --output-dir target/conda
package:
  name: rankscope
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    - cargo install --locked --no-track --path . --root "$PREFIX"
    - '"$PREFIX/bin/rankscope" manuals "$PREFIX/share"'

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ stdlib('c') }}
    - rust >=1.94

tests:
  - script:
      - rankscope run -o profile -- sh -c 'exit 0'
      - rankscope export profile ranks | grep finished

about:
  summary: A profiler and tracer for parallel programs
  license: MIT OR Apache-2.0
  license_file:
    - LICENSE-MIT
    - LICENSE-APACHE
