"$PYTHON" -m venv --without-pip env
ln -s env/lib/python3.*/site-packages site
package site/app 'import solver' 'from . import _C'
extension site/app/_C
distribution app 1.0 app 'solver>=2'
broken || package site/solver
