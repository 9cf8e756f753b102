# The default run on all of MNIST, tested on fresh images in each draw, with no analysis skipped.
preset: paper
require_data: true
cntk:
  mnist_source: tfds
  as_published: {test_size: 4000}
  as_written: {test_size: 2000}
  chunk: 10
