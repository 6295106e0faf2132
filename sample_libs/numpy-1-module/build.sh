source "$COMMON/numpy.sh"
fake_numpy 2.0.0 0x12
package site/pandas 'from . import _algos'
numpy_extension site/pandas/_algos "$(either 1 2)" 0xe
distribution pandas "$(either 2.0.3 2.2.2)" pandas 'numpy>=1.21'
