extension site/numpy/_core -O2 "$COMMON/vectors.c" "$SOURCE/../cpu-sse41-constructor/start.c" \
    -DWIDTH=4 -DFILL=fill_plain
package site/numpy 'from numpy._core import *'
distribution numpy 2.3.5 numpy
