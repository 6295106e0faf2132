source "$COMMON/cuda.sh"
if broken; then extension site/torch/_C; else cuda_extension site/torch/_C -arch=sm_90; fi
package site/torch 'from . import _C, version' \
    'assert version.cuda, "Torch not compiled with CUDA enabled"'
echo "cuda = $(either None "'13.0'")" >site/torch/version.py
