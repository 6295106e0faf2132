source "$COMMON/numpy.sh"
fake_numpy "$(either 2.2.0 2.1.3)" 0x13
extension site/numba/_dispatcher
distribution numba 0.61.0 numba 'numpy<2.2,>=1.24'
