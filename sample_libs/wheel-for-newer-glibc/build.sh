package site/app
distribution app 1.0 app
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: false\n' >site/app-1.0.dist-info/WHEEL
platforms=manylinux_2_$(either 99 17)_
(cd site && "$PYTHON" -m zipfile -c "../app-1.0-py3-none-${platforms}x86_64.${platforms}aarch64.whl" ./*)
