source "$COMMON/numpy.sh"
fake_numpy "$(either 1.22.4 1.23.5)" "$(either 0xf 0x10)"
package site/tracker 'from . import _boxes'
numpy_extension site/tracker/_boxes 1 0x10
distribution tracker 1.0 tracker numpy
